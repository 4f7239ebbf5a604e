"""Loudness: telling a pause from speech, and output gain."""

import math

import numpy as np

FULL_SCALE = 32_767


class PauseDetector:
    """Follows a stream's frames, to say where time can be cut or added without harming speech."""

    # Longer than the silence inside a word, before a stop consonant.
    PAUSE_FRAMES = 6
    # Quiet is under twice the noise floor, whose RMS is held between -56 and -41 dBFS.
    _LOWEST_FLOOR, _HIGHEST_FLOOR = 50.0, 300.0
    _FLOOR_RISE = 1.01

    def __init__(self) -> None:
        self._floor = self._LOWEST_FLOOR
        self._quiet_frames = self.PAUSE_FRAMES

    @property
    def in_pause(self) -> bool:
        return self._quiet_frames >= self.PAUSE_FRAMES

    def is_spare(self, pcm: bytes) -> bool:
        """Whether `pcm`, coming next, would only lengthen a pause."""
        return self.in_pause and rms(pcm) < 2 * self._floor

    def follow(self, pcm: bytes) -> None:
        level = rms(pcm)
        self._quiet_frames = self._quiet_frames + 1 if level < 2 * self._floor else 0
        floor = min(level, self._floor * self._FLOOR_RISE, self._HIGHEST_FLOOR)
        self._floor = max(floor, self._LOWEST_FLOOR)


def rms(pcm: bytes) -> float:
    if not pcm:
        return 0.0
    samples = np.frombuffer(pcm, "<i2").astype(np.float32)
    return math.sqrt(samples @ samples / len(samples))


class Gain:
    """A fixed gain, turned down at once for a frame that would clip, and then eased back."""

    _RECOVERY_PER_FRAME = 10 ** (1 / 20)

    def __init__(self, gain_db: float) -> None:
        self._wanted: float = 10 ** (gain_db / 20)
        self._current = self._wanted

    def __call__(self, pcm: bytes) -> bytes:
        if self._wanted == 1 or not pcm:
            return pcm
        samples = np.frombuffer(pcm, "<i2").astype(np.float32)
        ceiling = min(self._wanted, FULL_SCALE / max(1.0, float(np.abs(samples).max())))
        start = min(self._current, ceiling)
        self._current = min(start * self._RECOVERY_PER_FRAME, ceiling)
        samples *= np.linspace(start, self._current, len(samples), dtype=np.float32)
        return np.rint(samples).astype("<i2").tobytes()
