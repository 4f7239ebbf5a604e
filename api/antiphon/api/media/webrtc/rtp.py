"""One peer's audio in both directions: SRTP, and the RTCP reports that steer FEC."""

import math
import secrets
import struct
import time

import pylibsrtp

from antiphon.api.media.webrtc import opus
from antiphon.api.media.webrtc.jitter_buffer import RTP_RATE_HZ, JitterBuffer, ticks_between
from antiphon.api.media.webrtc.parts import rtp
from antiphon.inference.link.audio import FRAME_MS

REPORT_INTERVAL_S = 1
_HEADER = struct.Struct("!BBHII")
_FRAME_TICKS = RTP_RATE_HZ * FRAME_MS // 1000
_NTP_EPOCH_S = 2_208_988_800
# libsrtp keeps state for each source that a peer signs for.
_MOST_SOURCES = 16
# Loss comes and goes, so FEC outlasts it by several reports.
_LOSS_MEMORY = 0.7
_MOST_LOSS_PERCENT = 25
_LONGEST_ROUND_TRIP_S = 20


def is_rtcp(packet: bytes) -> bool:
    return 192 <= packet[1] <= 223


def source_of(packet: bytes) -> bytes:
    """The sender's SSRC, which SRTP leaves readable."""
    return packet[4:8] if is_rtcp(packet) else packet[8:12]


def payload_of(packet: bytes) -> bytes:
    """What follows an RTP header and its extension, less padding. No bytes if it is cut short."""
    start = _HEADER.size + 4 * (packet[0] & 0x0F)
    if packet[0] & 0x10:
        start += 4 + 4 * int.from_bytes(packet[start + 2 : start + 4])
    end = len(packet) - packet[-1] if packet[0] & 0x20 else len(packet)
    return packet[start : max(end, 0)]


def _ntp_now() -> int:
    return int((time.time() + _NTP_EPOCH_S) * (1 << 32)) % (1 << 64)


class _Reception:
    """The counts of RFC 3550, appendix A, for one source."""

    def __init__(self, ssrc: int, sequence: int) -> None:
        self.ssrc = ssrc
        self.sender_report: tuple[int, float] | None = None
        self._first = self._highest = sequence
        self._received = self._expected_before = self._received_before = 0
        self._last: tuple[int, float] | None = None
        self._jitter_ticks = 0.0

    def count(self, sequence: int, timestamp: int, now_s: float) -> bool:
        """Whether the timestamp goes on from those before, and has not been set back."""
        self._received += 1
        if newest := (ahead := (sequence - self._highest) & 0xFFFF) < 0x8000:
            self._highest += ahead
        last, self._last = self._last, (timestamp, now_s)
        if last is None:
            return False
        sent_ticks = ticks_between(last[0], timestamp)
        change = abs((now_s - last[1]) * RTP_RATE_HZ - sent_ticks)
        self._jitter_ticks += (min(change, RTP_RATE_HZ) - self._jitter_ticks) / 16
        return sent_ticks > 0 or not newest

    def report(self, now_s: float) -> rtp.RtcpReceiverInfo:
        expected = self._highest - self._first + 1
        due, came = expected - self._expected_before, self._received - self._received_before
        self._expected_before, self._received_before = expected, self._received
        last_report, reported_s = self.sender_report or (0, now_s)
        return rtp.RtcpReceiverInfo(
            ssrc=self.ssrc,
            fraction_lost=min(255, 256 * (due - came) // due) if due > came else 0,
            packets_lost=rtp.clamp_packets_lost(expected - self._received),
            highest_sequence=self._highest & 0xFFFF_FFFF,
            jitter=int(self._jitter_ticks),
            lsr=last_report,
            dlsr=max(0, int((now_s - reported_s) * 65_536)),
        )


class AudioLine:
    def __init__(
        self, inbound: pylibsrtp.Session, outbound: pylibsrtp.Session, payload_type: int, ssrc: int
    ) -> None:
        self.input = JitterBuffer()
        self.encoder = opus.Encoder()
        self.sources: set[bytes] = set()
        self.round_trip_s: float | None = None
        self._inbound, self._outbound = inbound, outbound
        self._payload_type, self._ssrc = payload_type, ssrc
        self._reception: _Reception | None = None
        self._loss_percent = 0.0
        # Far from wrapping, where a lost first packet would leave SRTP's counters apart.
        self._sequence, self._timestamp = secrets.randbits(15), secrets.randbits(32)
        self._sent_packets = self._sent_bytes = 0

    def receive(self, datagram: bytes, now_s: float) -> bool:
        """Whether it was the peer's own, and no replay."""
        source, control = source_of(datagram), is_rtcp(datagram)
        if len(self.sources) >= _MOST_SOURCES and source not in self.sources:
            return False
        try:
            unprotect = self._inbound.unprotect_rtcp if control else self._inbound.unprotect
            packet = unprotect(datagram)
        except pylibsrtp.Error, ValueError:
            return False
        self.sources.add(source)
        if control:
            self._read_reports(packet, now_s)
            return True
        _, kind, sequence, timestamp, ssrc = _HEADER.unpack_from(packet)
        if kind & 0x7F == self._payload_type:
            if self._reception is None or self._reception.ssrc != ssrc:
                self._reception = _Reception(ssrc, sequence)
            continues = self._reception.count(sequence, timestamp, now_s)
            self.input.push(timestamp, payload_of(packet), now_s, continues)
        return True

    def packet(self, pcm: bytes) -> bytes:
        """The next frame, where no bytes mean silence, as a datagram."""
        payload = self.encoder.encode(pcm)
        self._sequence = (self._sequence + 1) & 0xFFFF
        self._timestamp = (self._timestamp + _FRAME_TICKS) & 0xFFFF_FFFF
        self._sent_packets += 1
        self._sent_bytes += len(payload)
        header = _HEADER.pack(0x80, self._payload_type, self._sequence, self._timestamp, self._ssrc)
        return self._outbound.protect(header + payload)

    def report(self, now_s: float) -> bytes:
        received = [self._reception.report(now_s)] if self._reception else []
        report: rtp.RtcpSrPacket | rtp.RtcpRrPacket = rtp.RtcpRrPacket(self._ssrc, received)
        if self._sent_packets:
            ntp = _ntp_now()
            sent = rtp.RtcpSenderInfo(ntp, self._timestamp, self._sent_packets, self._sent_bytes)
            report = rtp.RtcpSrPacket(self._ssrc, sent, received)
        name = rtp.RtcpSdesPacket.cname(self._ssrc, "antiphon")
        return self._outbound.protect_rtcp(bytes(report) + bytes(name))

    def _read_reports(self, compound: bytes, now_s: float) -> None:
        # A report always comes first, and what may follow it is costly to parse.
        if compound[1] not in (rtp.RTCP_SR, rtp.RTCP_RR):
            return
        try:
            [packet] = rtp.RtcpPacket.parse(compound[: 4 + 4 * int.from_bytes(compound[2:4])])
        except ValueError:
            return
        assert isinstance(packet, rtp.RtcpSrPacket | rtp.RtcpRrPacket)
        reception = self._reception
        if isinstance(packet, rtp.RtcpSrPacket) and reception and reception.ssrc == packet.ssrc:
            middle = packet.sender_info.ntp_timestamp >> 16 & 0xFFFF_FFFF
            reception.sender_report = middle, now_s
        for report in packet.reports:
            if report.ssrc == self._ssrc:
                self._follow_loss(100 * report.fraction_lost / 256)
                # RFC 3550, 6.4.1, in 65,536ths of a second. Rounding can make it negative.
                units = ticks_between(report.lsr + report.dlsr, _ntp_now() >> 16)
                if report.lsr and (trip_s := units / 65_536) < _LONGEST_ROUND_TRIP_S:
                    self.round_trip_s = max(0.0, trip_s)

    def _follow_loss(self, percent: float) -> None:
        self._loss_percent = max(percent, self._loss_percent * _LOSS_MEMORY)
        expected = min(math.floor(self._loss_percent), _MOST_LOSS_PERCENT)
        if expected != self.encoder.loss_percent:
            self.encoder.expect_loss(expected)
