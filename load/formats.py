"""The protocol's four audio formats, as a client codes them."""

from dataclasses import dataclass

import numpy as np

from antiphon.api.media.codecs import G711_CODECS, g711_tables
from antiphon.inference.link.pcm import Samples, from_pcm, to_pcm


@dataclass(frozen=True, slots=True)
class Format:
    type: str
    rate: int

    def encode(self, samples: Samples) -> bytes:
        audio = to_pcm(samples)
        if codec := G711_CODECS.get(self.type):
            audio = g711_tables(codec)[1][np.frombuffer(audio, "<u2")].tobytes()
        return audio

    def decode(self, audio: bytes) -> Samples:
        if codec := G711_CODECS.get(self.type):
            audio = g711_tables(codec)[0][np.frombuffer(audio, np.uint8)].tobytes()
        return from_pcm(audio)


PCM_24K = Format("audio/pcm", 24_000)
FORMATS = (
    PCM_24K,
    Format("audio/pcm", 16_000),
    Format("audio/pcmu", 8000),
    Format("audio/pcma", 8000),
)
