"""The protocol's four audio formats, as a client codes them."""

import functools
from dataclasses import dataclass

import av
import numpy as np
from numpy.typing import NDArray

from antiphon.api.cli.talk.audio import Samples, from_pcm, to_pcm

_G711 = {"audio/pcmu": "pcm_mulaw", "audio/pcma": "pcm_alaw"}


@dataclass(frozen=True, slots=True)
class Format:
    type: str
    rate: int

    def encode(self, samples: Samples) -> bytes:
        if self.type not in _G711:
            return to_pcm(samples)
        values, codes = _sorted_values(self.type)
        return codes[np.searchsorted((values[1:] + values[:-1]) / 2, samples)].tobytes()

    def decode(self, audio: bytes) -> Samples:
        if self.type not in _G711:
            return from_pcm(audio)
        return _values(self.type)[np.frombuffer(audio, np.uint8)]


PCM_24K = Format("audio/pcm", 24_000)
FORMATS = (
    PCM_24K,
    Format("audio/pcm", 16_000),
    Format("audio/pcmu", 8000),
    Format("audio/pcma", 8000),
)


@functools.cache
def _values(kind: str) -> Samples:
    """What each of G.711's 256 codes stands for."""
    codec = av.CodecContext.create(_G711[kind], "r")
    assert isinstance(codec, av.AudioCodecContext)
    codec.sample_rate, codec.layout = 8000, "mono"
    (frame,) = codec.decode(av.Packet(bytes(range(256))))
    return from_pcm(frame.to_ndarray().tobytes())


@functools.cache
def _sorted_values(kind: str) -> tuple[Samples, NDArray[np.uint8]]:
    codes = _values(kind).argsort().astype(np.uint8)
    return _values(kind)[codes], codes
