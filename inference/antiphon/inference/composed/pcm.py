"""Conversions between the link's PCM16 and the models' floats."""

import math

import numpy as np

from antiphon.inference.composed.models.runtime import Floats

_FULL_SCALE = 32768


def to_floats(pcm: bytes | bytearray) -> Floats:
    return np.frombuffer(pcm, "<i2").astype(np.float32) / _FULL_SCALE


def to_pcm(audio: Floats) -> bytes:
    return (audio * _FULL_SCALE).clip(-_FULL_SCALE, _FULL_SCALE - 1).astype("<i2").tobytes()


def level_dbfs(audio: Floats) -> float:
    return 10 * math.log10(float(audio.var()) + 1e-12)
