"""Changes the length of speech and not its pitch, by cutting or repeating whole pitch periods."""

import math

import numpy as np

from antiphon.inference.link.audio import FRAME_BYTES, FRAME_SAMPLES
from antiphon.inference.link.pcm import Samples, from_pcm, to_pcm

WINDOW_BYTES = 2 * FRAME_BYTES
# From 5 to 20 ms, which holds a multiple of every voice's period.
_SHORTEST, _LONGEST = FRAME_SAMPLES // 4, FRAME_SAMPLES
_ALIKE = 0.7
_SEAM = np.linspace(1, 0, FRAME_SAMPLES // 8, dtype=np.float32)
# Held any longer, a sound would be heard as a tone.
_HELD_SAMPLES, _FADED_SAMPLES = 2 * FRAME_SAMPLES, 5 * FRAME_SAMPLES


def shorten(pcm: bytes, most_bytes: int = FRAME_BYTES) -> bytes:
    """Merges its first two periods, if they are alike. It must be a frame longer than the cut."""
    if most_bytes < 2 * _SHORTEST:
        return pcm
    window = from_pcm(pcm[: FRAME_BYTES + most_bytes])
    period, likeness = _period(window)
    if likeness < _ALIKE:
        return pcm
    first, second = window[:period], window[period : 2 * period]
    merged = first + (second - first) * np.linspace(0, 1, period, dtype=np.float32)
    return to_pcm(merged) + pcm[4 * period :]


class Sustain:
    """Draws out the end of `past`, of which it needs WINDOW_BYTES, and fades it away."""

    def __init__(self, past: bytes) -> None:
        window = from_pcm(past[-WINDOW_BYTES:])
        period, _ = _period(window[::-1])
        # Tilted to start where it ends, so that it loops, and leads on to the true sequel.
        step = window[-1] - window[-1 - period]
        self._cycle = window[-period:] + step * np.linspace(1, 0, period, dtype=np.float32)
        self._given = 0
        self._last = window[-1]

    def more(self, samples: int) -> bytes:
        """At least this many samples."""
        if self._given >= _FADED_SAMPLES:
            return bytes(2 * samples)
        sound = np.tile(self._cycle, math.ceil(samples / len(self._cycle)))
        places = np.arange(self._given, self._given + len(sound))
        sound *= np.interp(places, (_HELD_SAMPLES, _FADED_SAMPLES - 1), (1, 0))
        self._given += len(sound)
        self._last = sound[-1]
        return to_pcm(sound)

    def lead_into(self, pcm: bytes) -> bytes:
        """`pcm`, without the click of a step at its start."""
        start = from_pcm(pcm[: 2 * len(_SEAM)])
        return to_pcm(start + (self._last - start[0]) * _SEAM) + pcm[2 * len(_SEAM) :]


def _period(window: Samples) -> tuple[int, float]:
    """The shift at which the window's first frame best matches itself, and their correlation."""
    head, shifted = window[:_LONGEST], window[_SHORTEST:]
    sums = np.concat(([0], np.cumsum(shifted * shifted, dtype=np.float64)))
    energies = (sums[_LONGEST:] - sums[:-_LONGEST]) * (head @ head)
    likeness = np.correlate(shifted, head) / np.sqrt(energies + 1e-20)
    best = int(likeness.argmax())
    return _SHORTEST + best, float(likeness[best])
