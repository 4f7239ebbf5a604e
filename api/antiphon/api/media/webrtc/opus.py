"""Opus for the link's audio. PyAV ships libopus but offers no FEC decoding, so this calls it."""

import ctypes
from dataclasses import dataclass

import av.codec.codec

from antiphon.api.media.levels import rms
from antiphon.inference.link.audio import FRAME_SAMPLES, SAMPLE_RATE_HZ, SILENCE

# Opus counts time in steps of 2.5 ms, and a packet holds at most 120 ms.
STEP_SAMPLES = SAMPLE_RATE_HZ // 400
_MOST_SAMPLES = 48 * STEP_SAMPLES
_MOST_PACKET_BYTES = 1_000

# From opus_defines.h.
_APPLICATION_AUDIO = 2049
_SIGNAL_VOICE, _SIGNAL_MUSIC = 3001, 3002
_SET_BITRATE, _SET_COMPLEXITY, _SET_FEC, _SET_LOSS, _SET_SIGNAL = 4002, 4010, 4012, 4014, 4024

# A library's handle also finds the symbols of those that it links to. PyDLL keeps the GIL.
_lib = ctypes.PyDLL(av.codec.codec.__file__)
# Without its fixed arguments, a variadic call goes wrong on Apple silicon.
_lib.opus_encoder_ctl.argtypes = [ctypes.c_void_p, ctypes.c_int]
# The process has one thread, so all calls can share these.
_pcm = ctypes.create_string_buffer(2 * _MOST_SAMPLES)
_packet = ctypes.create_string_buffer(_MOST_PACKET_BYTES)

# 20 ms of silence in CELT. Encoding it afresh would cost as much as speech.
_SILENT_PACKET = b"\xf8\xff\xfe"
# Real frames of silence flush the look-ahead, and carry the FEC of the last sound.
_TAIL_FRAMES = 3


@dataclass(frozen=True)
class Settings:
    """`speech_mode` asks for SILK, which alone has FEC, in place of the cheaper CELT."""

    bitrate_bps: int = 64_000
    complexity: int = 0
    speech_mode: bool = False


DEFAULT_SETTINGS = Settings()


def duration_samples(payload: bytes) -> int:
    """Zero for a payload that is not Opus."""
    return max(0, int(_lib.opus_packet_get_nb_samples(payload, len(payload), SAMPLE_RATE_HZ)))


def has_fec(payload: bytes) -> bool:
    # libopus reads the first frame's first byte without checking that it has one.
    return len(payload) > 2 and bool(_lib.opus_packet_has_lbrr(payload, len(payload)) > 0)


class Encoder:
    def __init__(self, settings: Settings = DEFAULT_SETTINGS) -> None:
        self.loss_percent = 0
        self._settings = settings
        self._silent_frames = _TAIL_FRAMES
        self._state = ctypes.create_string_buffer(_lib.opus_encoder_get_size(1))
        _check(_lib.opus_encoder_init(self._state, SAMPLE_RATE_HZ, 1, _APPLICATION_AUDIO))
        self._set(_SET_BITRATE, settings.bitrate_bps)
        self._set(_SET_COMPLEXITY, settings.complexity)
        self.expect_loss(0)

    def expect_loss(self, percent: int) -> None:
        """Above zero, each packet also carries a coarse copy of the one before."""
        self.loss_percent = percent
        speech = percent or self._settings.speech_mode
        self._set(_SET_SIGNAL, _SIGNAL_VOICE if speech else _SIGNAL_MUSIC)
        self._set(_SET_FEC, int(percent > 0))
        self._set(_SET_LOSS, percent)

    def encode(self, pcm: bytes) -> bytes:
        """Takes one frame, where no bytes mean silence."""
        self._silent_frames = 0 if pcm else self._silent_frames + 1
        if self._silent_frames > _TAIL_FRAMES:
            return _SILENT_PACKET
        frame = pcm.ljust(len(SILENCE), b"\0")
        size = _lib.opus_encode(self._state, frame, FRAME_SAMPLES, _packet, _MOST_PACKET_BYTES)
        return bytes(memoryview(_packet)[: _check(size)])

    def _set(self, request: int, value: int) -> None:
        _check(_lib.opus_encoder_ctl(self._state, request, ctypes.c_int32(value)))


class Decoder:
    """Counts of samples must be multiples of `STEP_SAMPLES`, and at most 120 ms."""

    def __init__(self) -> None:
        self._state = ctypes.create_string_buffer(_lib.opus_decoder_get_size(1))
        _check(_lib.opus_decoder_init(self._state, SAMPLE_RATE_HZ, 1))

    def decode(self, payload: bytes) -> bytes:
        """A damaged payload is concealed."""
        pcm = self._run(payload, _MOST_SAMPLES, 0)
        return pcm or self.conceal(duration_samples(payload))

    def recover(self, next_payload: bytes, samples: int) -> bytes:
        """What came just before `next_payload`: from its FEC, or else concealed."""
        return self._run(next_payload, samples, 1) or self.conceal(samples)

    def conceal(self, samples: int) -> bytes:
        return self._run(b"", samples, 0) or bytes(2 * samples)

    def conceal_unless_faint(self, samples: int, least_rms: float) -> bytes:
        """No bytes, and no trace in the decoder, if the made-up sound would end fainter."""
        before = self._state.raw
        pcm = self.conceal(samples)
        if rms(pcm[-4 * STEP_SAMPLES :]) >= least_rms:
            return pcm
        self._state.raw = before
        return b""

    def _run(self, payload: bytes, samples: int, fec: int) -> bytes:
        room = min(samples, _MOST_SAMPLES)
        count = _lib.opus_decode(self._state, payload or None, len(payload), _pcm, room, fec)
        return bytes(memoryview(_pcm)[: 2 * max(0, count)])


def _check(result: int) -> int:
    if result < 0:
        raise RuntimeError(f"libopus failed with error {result}")
    return result
