"""Shortens the pauses in a dictation. Whisper ends a sentence at a long one, or invents words."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.whisper import Heard
from antiphon.inference.composed.models.whisper_encoder import POSITION_SAMPLES

type Positions = NDArray[np.intp]

# In positions of 20 ms: what is kept on each side of a sound, and at each end of the window.
_MARGIN, _EDGE = 4, 15
_ABOVE_NOISE_DB = 8
# However loud the noise, nothing within the second figure of the peak counts as a pause.
_BELOW_PEAK_DB = 45, 25


def shortened(audio: Floats) -> tuple[Floats, Positions]:
    """Also returns where each position that is left came from."""
    frames = audio[: len(audio) // POSITION_SAMPLES * POSITION_SAMPLES].reshape(
        -1, POSITION_SAMPLES
    )
    levels_db = 10 * np.log10(frames.var(axis=1) + 1e-12)
    low_db, high_db = (levels_db.max() - below for below in _BELOW_PEAK_DB)
    loud = levels_db > np.clip(np.percentile(levels_db, 10) + _ABOVE_NOISE_DB, low_db, high_db)
    keep = np.convolve(loud, np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
    keep[:_EDGE] = keep[-_EDGE:] = True
    return frames[keep].ravel(), np.flatnonzero(keep)


def restored(heard: Heard, kept: Positions) -> Heard:
    """With its words at their true times."""
    places = [*kept.tolist(), int(kept[-1]) + 1]
    words = [replace(w, start=places[w.start], end=places[w.end]) for w in heard.words]
    return replace(heard, words=words)
