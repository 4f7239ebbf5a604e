"""Tells the caller from the assistant's own voice coming back, without knowing the delay.

For every delay and frequency band it tracks how much of our output returns. A caller can only add
sound, so the lower envelope of input over delayed output is the echo's strength, even while both
talk. A frame that this strength explains holds no caller.
"""

import numpy as np

from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.link.audio import FRAME_MS, FRAME_SAMPLES, SAMPLE_RATE_HZ

MOST_DELAY_MS = 800
_DELAYS = MOST_DELAY_MS // FRAME_MS
_WINDOW = np.hanning(2 * FRAME_SAMPLES).astype(np.float32)
_EDGES_HZ = [100, 300, 500, 700, 950, 1250, 1600, 2000, 2500, 3100, 3800, 7000]
_EDGES = [hz * len(_WINDOW) // SAMPLE_RATE_HZ for hz in _EDGES_HZ]
_SILENT_DB = -120.0
# Until a delay has been tried, assume this much echo at it.
_ASSUMED_DB = -24.0
_WEAKEST_DB = -60.0
_RISE_DB, _FALL_SHARE = 0.5, 0.4
# Output this far under its band's recent peak is too faint to learn from.
_LEARNING_RANGE_DB, _FAINTEST_DB = 15, -65
_MARGIN_DB = 8
_REVERBERATION_DB = 2
_CALLER_SHARE = 0.25
_HANGOVER_FRAMES = 4


class _Bands:
    """The level in each band, in dBFS, over a stream's last two frames."""

    def __init__(self) -> None:
        self._previous = np.zeros(FRAME_SAMPLES, np.float32)

    def push(self, frame: Floats) -> None:
        self._pair, self._previous = (self._previous, frame), frame

    def levels_db(self) -> Floats:
        spectrum = np.fft.rfft(np.concat(self._pair) * _WINDOW)
        power = np.add.reduceat(np.abs(spectrum) ** 2, _EDGES)[:-1] / (FRAME_SAMPLES**2 * 0.75)
        return np.asarray(10 * np.log10(power + 10 ** (_SILENT_DB / 10)))


class EchoGuard:
    def __init__(self) -> None:
        shape = _DELAYS, len(_EDGES) - 1
        self._input, self._output = _Bands(), _Bands()
        self._played_db = np.full(shape, _SILENT_DB, np.float32)  # Newest first.
        self._coupling_db = np.full(shape, _ASSUMED_DB, np.float32)
        self._echo_db = np.full(shape[1], _SILENT_DB, np.float32)
        self._audible_frames = 0
        self._caller_frames = 0

    def played(self, frame: Floats) -> None:
        self._output.push(frame)
        self._audible_frames = 2 * _DELAYS if frame.any() else max(0, self._audible_frames - 1)
        if self._audible_frames:
            self._played_db[1:] = self._played_db[:-1]
            self._played_db[0] = self._output.levels_db()

    def is_echo(self, frame: Floats) -> bool:
        self._input.push(frame)
        if not self._audible_frames:
            return False
        heard_db = self._input.levels_db()
        direct_db = (self._played_db + self._coupling_db).max(axis=0)
        self._echo_db = np.maximum(direct_db, self._echo_db - _REVERBERATION_DB)
        self._learn(heard_db)
        heard, echo = 10 ** (heard_db / 10), 10 ** ((self._echo_db + _MARGIN_DB) / 10)
        if (heard - echo).clip(min=0).sum() > _CALLER_SHARE * heard.sum():
            self._caller_frames = _HANGOVER_FRAMES
            return False
        self._caller_frames = max(0, self._caller_frames - 1)
        return not self._caller_frames

    def _learn(self, heard_db: Floats) -> None:
        loud_db = (self._played_db.max(axis=0) - _LEARNING_RANGE_DB).clip(min=_FAINTEST_DB)
        error_db = (heard_db - self._played_db).clip(min=_WEAKEST_DB) - self._coupling_db
        change_db = np.minimum(error_db * _FALL_SHARE, _RISE_DB)
        self._coupling_db += np.where(self._played_db > loud_db, change_db, 0)
