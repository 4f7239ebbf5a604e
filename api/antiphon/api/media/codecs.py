"""Converts between a WebSocket's audio format and the link's."""

from functools import cache

import av
import numpy as np
from numpy.typing import NDArray

from antiphon.api.protocol.config import AudioFormat
from antiphon.inference.link.audio import SAMPLE_RATE_HZ, SILENCE, Resampler

G711_CODECS = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}


@cache
def g711_tables(codec: str) -> tuple[NDArray[np.int16], NDArray[np.uint8]]:
    """FFmpeg's sample for each code, and its code for each sample read as unsigned."""
    decoder, encoder = av.CodecContext.create(codec, "r"), av.CodecContext.create(codec, "w")
    assert isinstance(decoder, av.AudioCodecContext) and isinstance(encoder, av.AudioCodecContext)
    for context in decoder, encoder:
        context.sample_rate, context.layout, context.format = 8_000, "mono", "s16"
    samples = decoder.decode(av.Packet(bytes(range(256))))[0].to_ndarray()[0].astype(np.int16)
    every_sample = np.arange(1 << 16, dtype=np.uint16).view(np.int16)
    frame = av.AudioFrame.from_ndarray(every_sample[None], "s16", "mono")
    frame.sample_rate = 8_000
    codes = b"".join(map(bytes, encoder.encode(frame)))
    return samples, np.frombuffer(codes, np.uint8)


class Decoder:
    def __init__(self, audio_format: AudioFormat) -> None:
        codec = G711_CODECS.get(audio_format.type)
        self._samples = g711_tables(codec)[0] if codec else None
        self._resample = Resampler(audio_format.rate, SAMPLE_RATE_HZ)
        self.sample_bytes = 1 if codec else 2
        self.bytes_per_s = self.sample_bytes * audio_format.rate

    def __call__(self, audio: bytes) -> bytes:
        if self._samples is not None:
            audio = self._samples[np.frombuffer(audio, np.uint8)].tobytes()
        return self._resample(audio)


class Encoder:
    """Takes one frame at a time, where no bytes mean silence."""

    def __init__(self, audio_format: AudioFormat) -> None:
        codec = G711_CODECS.get(audio_format.type)
        self._codes = g711_tables(codec)[1] if codec else None
        self._resample = Resampler(SAMPLE_RATE_HZ, audio_format.rate)
        self._silence = self._convert(SILENCE)
        self._ringing = False

    def __call__(self, pcm: bytes) -> bytes:
        # The first silent frame carries the end of the sound out of the resampler's filter.
        audio = self._convert(pcm or SILENCE) if pcm or self._ringing else self._silence
        self._ringing = bool(pcm)
        return audio

    def _convert(self, pcm: bytes) -> bytes:
        pcm = self._resample(pcm)
        return pcm if self._codes is None else self._codes[np.frombuffer(pcm, "<u2")].tobytes()
