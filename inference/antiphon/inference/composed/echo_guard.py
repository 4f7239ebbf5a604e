"""Tells the caller from the assistant's own voice coming back, without knowing the delay.

For every delay and frequency band it tracks how much of our output returns. A caller can only add
sound, so the lower envelope of input over delayed output is the echo's strength, even while both
talk. A frame that this strength explains holds no caller.

That envelope rises slowly, or it would follow the caller up. But only an echo keeps its phase
against the output from frame to frame, so where the phases agree, a loud echo is learned at once.
"""

from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.link.audio import FRAME_MS, FRAME_SAMPLES, SAMPLE_RATE_HZ

_MOST_DELAY_MS = 800
_DELAYS = _MOST_DELAY_MS // FRAME_MS
_WINDOW = np.hanning(2 * FRAME_SAMPLES).astype(np.float32)
_EDGES_HZ = [100, 300, 500, 700, 950, 1250, 1600, 2000, 2500, 3100, 3800, 7000]
_EDGES = [hz * len(_WINDOW) // SAMPLE_RATE_HZ for hz in _EDGES_HZ]
_SILENT_DB = -120.0
# Until a delay has been tried, assume this much echo at it.
_ASSUMED_DB = -24.0
_TRIAL_FRAMES = 2 * _DELAYS
_WEAKEST_DB = -60.0
_RISE_DB, _QUICK_SHARE = 0.5, 0.4
# Output this far under its band's recent peak is too faint to learn from.
_LEARNING_RANGE_DB, _FAINTEST_DB = 15, -65
_MARGIN_DB = 8
_REVERBERATION_DB = 2
_CALLER_SHARE = 0.25
# How long a sound keeps the benefit of the doubt, and a voice on a line that has shown no echo.
_HANGOVER_FRAMES, _CLEAN_HANGOVER_FRAMES = 4, 25
_PHASE_BINS = slice(_EDGES[1], _EDGES[-3])
_PHASE_RATE, _IN_PHASE = 0.15, 0.19
# Phases also agree under a caller's voice, so they are trusted only while an echo is new.
_NEW_ECHO_FRAMES, _ECHO_GONE_FRAMES = 10, 200


class Source(Enum):
    ROOM = auto()
    ECHO = auto()
    # Faint enough to be an echo, on a line too new to say whether it has one.
    ASSUMED_ECHO = auto()
    # An echo louder than was known, so the frames just before it were taken for the caller's.
    NEW_ECHO = auto()


class _Spectrum:
    """Of a stream's last two frames."""

    def __init__(self) -> None:
        self._previous = np.zeros(FRAME_SAMPLES, np.float32)

    def push(self, frame: Floats) -> None:
        self._pair, self._previous = (self._previous, frame), frame

    def measure(self) -> tuple[Floats, NDArray[np.complex64]]:
        """The level of each band in dBFS, and the phases as unit vectors."""
        spectrum = np.fft.rfft(np.concat(self._pair) * _WINDOW)
        power = np.add.reduceat(np.abs(spectrum) ** 2, _EDGES)[:-1] / (FRAME_SAMPLES**2 * 0.75)
        return 10 * np.log10(power + 10 ** (_SILENT_DB / 10)), np.sign(spectrum[_PHASE_BINS])


class EchoGuard:
    def __init__(self) -> None:
        bands, bins = len(_EDGES) - 1, _PHASE_BINS.stop - _PHASE_BINS.start
        self.delay_ms: int | None = None  # Of the echo, on a line that has one.
        self._input, self._output = _Spectrum(), _Spectrum()
        # Each row is one delay, the shortest first.
        self._played_db = np.full((_DELAYS, bands), _SILENT_DB, np.float32)
        self._played_phases = np.zeros((_DELAYS, bins), np.complex64)
        self._coupling_db = np.full((_DELAYS, bands), _ASSUMED_DB, np.float32)
        self._phase_shifts = np.zeros((_DELAYS, bins), np.complex64)
        self._echo_db = np.full(bands, _SILENT_DB, np.float32)
        self._audible_frames = self._played_frames = 0
        self._caller_frames = 0
        self._in_phase_frames = self._out_of_phase_frames = 0

    def played(self, frame: Floats) -> None:
        self._output.push(frame)
        self._played_frames += bool(frame.any())
        self._audible_frames = 2 * _DELAYS if frame.any() else max(0, self._audible_frames - 1)
        if self._audible_frames:
            self._played_db[1:] = self._played_db[:-1]
            self._played_phases[1:] = self._played_phases[:-1]
            self._played_db[0], self._played_phases[0] = self._output.measure()

    def hear(self, frame: Floats, talking: bool) -> Source:
        """`talking` says that the last frames let through held a voice."""
        self._input.push(frame)
        if not self._audible_frames:
            self._caller_frames = 0
            return Source.ROOM
        was_clean = self.delay_ms is None
        heard_db, phases = self._input.measure()
        direct_db = (self._played_db + self._coupling_db).max(axis=0)
        self._echo_db = np.maximum(direct_db, self._echo_db - _REVERBERATION_DB)
        in_phase = self._newly_in_phase(phases)
        self._learn(heard_db, in_phase)
        heard, echo = 10 ** (heard_db / 10), 10 ** ((self._echo_db + _MARGIN_DB) / 10)
        self._caller_frames = max(0, self._caller_frames - 1)
        unexplained = (heard - echo).clip(min=0).sum() > _CALLER_SHARE * heard.sum()
        if in_phase.any() and (unexplained or was_clean):
            self._caller_frames = 0
            return Source.NEW_ECHO
        if unexplained:
            trusted = talking and self.delay_ms is None
            self._caller_frames = _CLEAN_HANGOVER_FRAMES if trusted else _HANGOVER_FRAMES
        if self._caller_frames:
            return Source.ROOM
        untried = self.delay_ms is None and self._played_frames < _TRIAL_FRAMES
        return Source.ASSUMED_ECHO if untried else Source.ECHO

    def _newly_in_phase(self, phases: NDArray[np.complex64]) -> NDArray[np.bool]:
        """For each delay, whether this frame has the phase shift that recent frames shared."""
        shifts = phases * self._played_phases.conj()
        agreement = (shifts * self._phase_shifts.conj()).real.mean(axis=1)
        sounding = self._played_db.max(axis=1, keepdims=True) > _FAINTEST_DB
        self._phase_shifts += _PHASE_RATE * sounding * (shifts - self._phase_shifts)
        if (in_phase := agreement > _IN_PHASE).any():
            self._in_phase_frames += 1
            self._out_of_phase_frames = 0
            self.delay_ms = (int(agreement.argmax()) + 1) * FRAME_MS
        elif sounding.any():
            self._out_of_phase_frames += 1
            if self._out_of_phase_frames > _ECHO_GONE_FRAMES:
                self._in_phase_frames, self.delay_ms = 0, None
        return np.asarray(in_phase & (self._in_phase_frames <= _NEW_ECHO_FRAMES))

    def _learn(self, heard_db: Floats, in_phase: NDArray[np.bool]) -> None:
        loud_db = (self._played_db.max(axis=0) - _LEARNING_RANGE_DB).clip(min=_FAINTEST_DB)
        error_db = (heard_db - self._played_db).clip(min=_WEAKEST_DB) - self._coupling_db
        change_db = np.minimum(
            error_db * _QUICK_SHARE, np.where(in_phase, np.inf, _RISE_DB)[:, None]
        )
        self._coupling_db += np.where(self._played_db > loud_db, change_db, 0)
