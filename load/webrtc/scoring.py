"""Delays and stalls, found in recordings. Nothing here reads a clock."""

import numpy as np

from antiphon.api.cli.talk.audio import RATE_HZ
from antiphon.inference.link.pcm import Samples, level_db
from load.signals import Clip, Span, gain

STEADY_DB = -23
STALL_BELOW_DB = 20
# One frame's gap is a click or a concealed packet. More is a stall.
NO_STALL_MS = 20
_LEAST_LIKENESS = 0.4
_PITCH_HZ = 200


def find_ms(piece: Samples, within: Samples) -> float | None:
    """Where in `within` a coded copy of `piece` starts, or None if nothing there is like it."""
    size, places = len(piece) + len(within), len(within) - len(piece) + 1
    products = np.fft.irfft(np.fft.rfft(within, size) * np.fft.rfft(piece, size).conj(), size)
    best = int(products[:places].argmax())
    norms = np.linalg.norm(piece) * np.linalg.norm(within[best : best + len(piece)])
    return best * 1000 / RATE_HZ if products[best] > _LEAST_LIKENESS * norms > 0 else None


def steady_sound(seconds: float) -> Clip:
    """A held vowel, in which any silence is a stall."""
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    phase = 2 * np.pi * _PITCH_HZ * time_s + 2 * np.sin(2 * np.pi * 5 * time_s)
    samples = np.sum([np.sin(n * phase) / n for n in range(1, 16)], axis=0).astype(np.float32)
    return Clip(samples * gain(STEADY_DB - level_db(samples)), "", Span(0, seconds * 1000))


def longest_stall_ms(heard: Samples) -> float:
    """The longest time for which the steady sound was 20 dB down, to within a pitch period."""
    size = RATE_HZ // _PITCH_HZ
    periods = heard[: len(heard) // size * size].reshape(-1, size)
    loud = np.flatnonzero(periods.std(axis=1) > gain(STEADY_DB - STALL_BELOW_DB))
    return float(np.diff([-1, *loud, len(periods)]).max() - 1) * 1000 / _PITCH_HZ
