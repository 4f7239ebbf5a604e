"""One WebRTC client, from its first check to its last packet.

With Instant Connect, packets come before anyone has said whose they are. So the handshake goes
ahead at once, and what follows it is held until the call is there and the certificate is checked.
"""

import math
import time
from collections import deque
from collections.abc import Callable

from OpenSSL import SSL

from antiphon.api.media.budget import Budget
from antiphon.api.media.call import Call
from antiphon.api.media.session import State
from antiphon.api.media.stream import ClientOutput
from antiphon.api.media.webrtc.channel import EventChannel
from antiphon.api.media.webrtc.dtls import Dtls, DtlsClosed, DtlsError
from antiphon.api.media.webrtc.ice import Address, Check, Responder
from antiphon.api.media.webrtc.rtp import REPORT_INTERVAL_S, AudioLine
from antiphon.api.media.webrtc.terms import Numbers, Terms
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError, binary_message, slow_client
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import CloseReason, ErrorEvent

# About 6 s of speech. Beyond it, the oldest packet goes.
MAX_HELD_PACKETS = 300
# Checks and DTLS cost far more than audio does.
MAX_CONTROL_PACKETS_PER_TICK = 64
# A nomination moves the call only once its path has been this quiet.
_QUIET_PATH_S = 0.2


class Peer:
    """It is `finished` once the port may forget it."""

    def __init__(
        self,
        peer_id: str,
        context: SSL.Context,
        numbers: Numbers,
        send: Callable[[bytes, Address], None],
        now_s: float,
        sped: bool = True,
    ) -> None:
        self.id = peer_id
        self.call: Call | None = None
        self.terms: Terms | None = None
        self.audio: AudioLine | None = None
        self.address: Address | None = None
        self.finished = False
        self._numbers, self._send = numbers, send
        self._ice, self._dtls, self._budget = Responder(sped), Dtls(context), Budget()
        self._channel: EventChannel | None = None
        self._held_audio: deque[tuple[bytes, float]] = deque(maxlen=MAX_HELD_PACKETS)
        self._held_data: deque[bytes] = deque(maxlen=MAX_HELD_PACKETS)
        self._control_packets = 0
        self._heard_s = now_s
        self._path_used_s = self._report_at_s = -math.inf
        # Until a call sets its own deadline.
        self._finish_at_s = now_s + limits.CONNECT_TIMEOUT_S
        self._leaving = False
        self._after: int | None = None

    def join(self, call: Call, terms: Terms, after: int | None = None) -> None:
        """With `after` it resumes the call, which stays as it is until the handshake is done."""
        self.call, self.terms, self._after = call, terms, after
        if after is None:
            call.client, self._finish_at_s = self, math.inf
        else:
            call.expect(self)

    def receive_check(self, check: Check, source: Address, now_s: float) -> bool:
        """Whether the check was new, and so shows that the peer is at `source`."""
        first_source = self._ice.first_source(check)
        if first_source not in (None, source) or not self._may_take_control_packet():
            return False
        if fresh := first_source is None:
            self._heard_s = now_s
            # Nomination can take over a second, so the first path serves until then.
            quiet = now_s - self._path_used_s > _QUIET_PATH_S
            if self.address is None or (check.nominates and quiet):
                self.address = source
            if datagram := self._ice.take(check, source):
                self._read_dtls(datagram, source, now_s)
        if answer := self._ice.answer(check, source, not self._dtls.established):
            self._send(answer, source)
        self._flush()
        return fresh

    def receive_dtls(self, datagram: bytes, source: Address, now_s: float) -> None:
        if self._may_take_control_packet():
            self._read_dtls(datagram, source, now_s)
            self._flush()

    def receive_audio(self, datagram: bytes, source: Address, now_s: float) -> bool:
        """False if the packet is known not to be the peer's."""
        if self.audio is None:
            self._held_audio.append((datagram, now_s))
        elif self.audio.receive(datagram, now_s):
            self._follow(source, now_s)
        else:
            return False
        return True

    def after_tick(self, now_s: float) -> None:
        self._control_packets = 0
        self._dtls.tick(now_s)
        if self.audio is None:
            self._go_live(now_s)
        elif now_s >= self._report_at_s and self.address:
            self._report_at_s = now_s + REPORT_INTERVAL_S
            self._send(self.audio.report(now_s), self.address)
            self._check_health(now_s)
        if self._channel:
            self._budget.renew()
            self._read_data()
        if now_s >= self._finish_at_s or (self._leaving and self._said_all()):
            self.finish()
        self._flush()

    def deliver(self, output: list[ClientOutput]) -> None:
        assert self.call and self.terms
        for item in output:
            if not isinstance(item, bytes):
                if self._channel:
                    self._channel.send(item)
            elif self.audio and self.address and self.terms.wants_audio:
                self._send(self.audio.packet(item), self.address)
        if self.call.session.state is State.CLOSED:
            self.dismiss(None)

    def dismiss(self, error: ProtocolError | None) -> None:
        if not (self._leaving or self.finished):
            self._leaving, self._finish_at_s = True, time.monotonic() + limits.CLOSE_TIMEOUT_S
            if error and self._channel:
                self._channel.send(ErrorEvent(error=error.body()))

    def take_round_trip_s(self, now_s: float) -> float | None:
        """One that the client's reports have shown since the last call."""
        if self.audio is None:
            return None
        taken_s, self.audio.round_trip_s = self.audio.round_trip_s, None
        return taken_s

    def end(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        """Ends the call unless it can be resumed, with no way left to tell the client."""
        self.finish()
        if self.call and self.call.client is self:
            self.call.lose(reason, error)

    def finish(self) -> None:
        """Closes the connection, and leaves the call as it is."""
        if not self.finished:
            self.finished = True
            if self._channel:
                self._channel.close()
            self._dtls.close()
            self._flush()
            self.address = None

    def _said_all(self) -> bool:
        """Whether the client has its last events, or never will."""
        return self._channel is None or self._channel.all_delivered

    def _may_take_control_packet(self) -> bool:
        self._control_packets += 1
        return self._control_packets <= MAX_CONTROL_PACKETS_PER_TICK

    def _follow(self, source: Address, now_s: float) -> None:
        """A packet under the session's keys, and no replay, came from `source`."""
        self.address, self._heard_s, self._path_used_s = source, now_s, now_s
        self._dtls.confirm()

    def _read_dtls(self, datagram: bytes, source: Address, now_s: float) -> None:
        if not self._dtls.established:
            self.address = source
        try:
            packets = self._dtls.receive(datagram, now_s)
        except DtlsClosed:
            self.end("remote_hangup")
            return
        except DtlsError as error:
            self.end("connection_lost", ProtocolError("handshake_failed", str(error)))
            return
        if packets:
            self._follow(source, now_s)
            self._held_data += packets
        if self.audio is None:
            self._go_live(now_s)
        self._read_data()

    def _go_live(self, now_s: float) -> None:
        call, terms = self.call, self.terms
        if not (call and terms and self._dtls.established and call.session.state is State.RUNNING):
            return
        if self._leaving:
            return
        try:
            inbound, outbound = self._dtls.srtp(terms.fingerprints)
        except DtlsError as error:
            self.end("connection_lost", ProtocolError("handshake_failed", str(error)))
            return
        self.audio = AudioLine(inbound, outbound, terms.payload_type, self._numbers.ssrc)
        while self._held_audio:
            self.audio.receive(*self._held_audio.popleft())
        if terms.sctp_port:
            self._channel = EventChannel(terms, self._numbers, self._write)
        if self._after is None:
            call.connect(self.audio.input)
        else:
            self._finish_at_s = math.inf
            call.rejoin(self, self.audio.input, self._after)
        self._read_data()

    def _read_data(self) -> None:
        """What the budget does not cover waits for the next tick."""
        call, channel, packets = self.call, self._channel, self._held_data
        if not (call and channel and (packets or channel.inbox)):
            return
        with self._budget:
            while (packets or channel.inbox) and self._budget.lasts and not self.finished:
                if not channel.inbox:
                    channel.receive(packets.popleft())
                elif call.client is not self:
                    channel.inbox.clear()
                elif isinstance(message := channel.inbox.popleft(), str):
                    call.receive(message.encode(), Via.CHANNEL)
                else:
                    call.report(binary_message())
                self._check_backlog()

    def _check_backlog(self) -> None:
        if self._channel and self._channel.unsent_bytes > limits.MAX_UNSENT_BYTES:
            self.end("connection_lost", slow_client())

    def _check_health(self, now_s: float) -> None:
        if now_s - self._heard_s > limits.PEER_TIMEOUT_S:
            message = f"Nothing came from the client for {limits.PEER_TIMEOUT_S} seconds."
            self.end("connection_lost", ProtocolError("peer_timeout", message))
        self._check_backlog()

    def _write(self, packet: bytes) -> None:
        self._dtls.send(packet)
        self._flush()

    def _flush(self) -> None:
        if outgoing := self._dtls.outgoing:
            if self.address:
                for datagram in outgoing:
                    self._send(datagram, self.address)
            outgoing.clear()
