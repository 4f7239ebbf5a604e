"""A client with no jitter buffer, whose Opus is like Chromium's: 32 kbit/s, mono, voip."""

from fractions import Fraction
from typing import Any

import av
import numpy as np
from aiortc import MediaStreamTrack
from aiortc.rtp import RtpPacket

from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ, resample
from antiphon.api.media.webrtc.opus import Decoder
from antiphon.inference.link.pcm import Samples, to_pcm
from load.rtc_peer import RtcLine

RTP_HZ = 48_000
RTP_FRAME = RTP_HZ * FRAME_MS // 1000
# The look-ahead of libopus in voip mode.
CODEC_DELAY_MS = 6.5


class BrowserEncoder:
    def __init__(self, rate_hz: int, expected_loss: float = 0) -> None:
        self._codec = codec = av.CodecContext.create("libopus", "w")
        assert isinstance(codec, av.AudioCodecContext)
        codec.bit_rate, codec.sample_rate = 32_000, rate_hz
        codec.format, codec.layout = "s16", "mono"
        codec.options = {
            "application": "voip",
            "compression_level": "9",
            "fec": "1",
            "packet_loss": str(round(100 * expected_loss)),
        }
        self._rate_hz = rate_hz

    def encode(self, pcm: bytes) -> list[bytes]:
        frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2")[None], "s16", "mono")
        frame.sample_rate = self._rate_hz
        return [bytes(packet) for packet in self._codec.encode(frame)]


def browser_packets(samples: Samples, expected_loss: float = 0) -> list[bytes]:
    return BrowserEncoder(RTP_HZ, expected_loss).encode(to_pcm(resample(samples, RATE_HZ, RTP_HZ)))


class PacketLine(RtcLine):
    """Sends Opus packets as they are, and keeps those that arrive in `payloads`."""

    def __init__(self, dcid: int | None = None, video: bool = False) -> None:
        super().__init__(dcid, video)
        self.payloads: list[bytes] = []
        self.sent = 0

    def send_packet(self, payload: bytes) -> None:
        packet = av.Packet(payload)
        packet.pts, packet.time_base = self.sent * RTP_FRAME, Fraction(1, RTP_HZ)
        self.sent += 1
        self.microphone.put(packet)

    def _on_payload(self, payload: bytes) -> None:
        self.payloads.append(payload)

    def _on_track(self, track: MediaStreamTrack) -> None:
        # aiortc has no public way around its buffer and decoder. Its RTCP reports go on.
        receiver: Any = self.pc.getReceivers()[0]
        count = receiver._handle_rtp_packet

        async def tap(packet: RtpPacket, arrival_time_ms: int) -> None:
            self._on_payload(packet.payload)
            await count(packet, arrival_time_ms)

        async def discard(*args: object, **options: object) -> None:
            pass

        receiver._handle_rtp_packet, receiver._handle_encoded_frames = tap, discard


class WireLine(PacketLine):
    """Decodes each packet as it arrives, so it suits only a link that keeps their order."""

    def __init__(self, dcid: int | None = None, video: bool = False) -> None:
        super().__init__(dcid, video)
        self._encoder, self._decoder = BrowserEncoder(RATE_HZ), Decoder()

    async def send_audio(self, audio: bytes) -> None:
        for payload in self._encoder.encode(audio):
            self.send_packet(payload)

    def _on_payload(self, payload: bytes) -> None:
        self.received.put_nowait(self._decoder.decode(payload))
