"""Between PCM16 and floats, where full scale is 1."""

import numpy as np
from numpy.typing import NDArray

type Samples = NDArray[np.float32]


def from_pcm(pcm: bytes | bytearray) -> Samples:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / np.float32(32768)


def to_pcm(samples: Samples) -> bytes:
    return np.rint(samples * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def level_db(samples: Samples) -> float:
    """The RMS level, relative to full scale."""
    return float(10 * np.log10(np.dot(samples, samples) / max(len(samples), 1) + 1e-12))
