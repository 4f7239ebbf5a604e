"""Clips, tracks, noises, and where in a signal there is sound."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from antiphon.api.cli.talk.audio import AUDIBLE_DB, RATE_HZ
from antiphon.inference.link.pcm import Samples, level_db

WINDOW_MS = 10

type Noise = Literal["hiss", "hum", "rumble", "clatter"]
NOISES: tuple[Noise, ...] = ("hiss", "clatter", "hum", "rumble")


class Span(NamedTuple):
    start_ms: float
    end_ms: float

    @property
    def length_ms(self) -> float:
        return self.end_ms - self.start_ms

    def shifted(self, by_ms: float) -> Span:
        return Span(self.start_ms + by_ms, self.end_ms + by_ms)


@dataclass(frozen=True, slots=True, eq=False)
class Clip:
    """Audio at 24 kHz. `speech` runs from its first spoken sound to its last."""

    samples: Samples
    text: str
    speech: Span
    pauses: tuple[Span, ...] = ()


class Track:
    """A recording that grows as audio is mixed in. It is silent wherever nothing was."""

    def __init__(self, rate_hz: int) -> None:
        self.rate_hz = rate_hz
        self._samples = np.zeros(60 * rate_hz, np.float32)

    def mix(self, at: int, samples: Samples) -> None:
        if (end := at + len(samples)) > len(self._samples):
            self._samples = np.pad(self._samples, (0, end))
        self._samples[at:end] += samples

    def between(self, start_ms: float, end_ms: float) -> Samples:
        start, end = (round(ms * self.rate_hz / 1000) for ms in (start_ms, end_ms))
        result = np.zeros(max(0, end - start), np.float32)
        known = self._samples[max(0, start) : max(0, end)]
        result[max(0, -start) :][: len(known)] = known
        return result


def gain(db: float) -> np.float32:
    return np.float32(10 ** (db / 20))


def levels_db(samples: Samples, rate_hz: int = RATE_HZ) -> NDArray[np.float32]:
    """The RMS level of each 10 ms window."""
    size = rate_hz * WINDOW_MS // 1000
    windows = np.pad(samples, (0, -len(samples) % size)).reshape(-1, size)
    return np.asarray(10 * np.log10(np.square(windows).mean(axis=1) + 1e-12), np.float32)


def sounds(
    samples: Samples, rate_hz: int = RATE_HZ, *, above_db: float = AUDIBLE_DB, bridge_ms: int = 200
) -> list[Span]:
    """The stretches of sound. A silence shorter than `bridge_ms` does not end one."""
    loud = np.flatnonzero(levels_db(samples, rate_hz) > above_db)
    size = rate_hz * WINDOW_MS // 1000
    spans = []
    for run in np.split(loud, np.flatnonzero((np.diff(loud) - 1) * WINDOW_MS >= bridge_ms) + 1):
        if len(run):
            first = int(run[0]) * size
            within = np.abs(samples[first : (run[-1] + 1) * size]) > gain(above_db)
            start, end = first + int(within.argmax()), first + len(within) - within[::-1].argmax()
            spans.append(Span(start * 1000 / rate_hz, int(end) * 1000 / rate_hz))
    return spans


def noise(kind: Noise, seconds: float, db: float = -35, seed: int = 0) -> Clip:
    """Noise at an RMS level of `db`, the same for the same seed."""
    random = np.random.default_rng(seed)
    time_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
    white = random.standard_normal(len(time_s))
    match kind:
        case "hiss":
            signal = white
        case "hum":
            signal = 0.02 * white
            for harmonic in range(1, 8):
                signal += np.sin(2 * np.pi * 60 * harmonic * time_s) / harmonic
        case "rumble":  # Traffic: mostly below 200 Hz, swelling and fading.
            spectrum = np.fft.rfft(white) / (1 + np.fft.rfftfreq(len(white), 1 / RATE_HZ) / 200)
            signal = np.fft.irfft(spectrum, len(white)) * (1.3 + np.sin(1.7 * time_s))
        case "clatter":  # Dishes and keys: about three ringing knocks a second.
            signal = 0.003 * white
            for at in random.integers(len(white), size=max(1, round(3 * seconds))):
                after_s = time_s[: min(RATE_HZ // 2, len(white) - at)]
                ring = np.sin(2 * np.pi * random.uniform(300, 4000) * after_s)
                decay = random.uniform(0.3, 1) * np.exp(-after_s / random.uniform(0.005, 0.06))
                signal[at : at + len(decay)] += decay * (ring + 0.5 * white[: len(decay)])
    samples = signal.astype(np.float32)
    return Clip(samples * gain(db - level_db(samples)), "", Span(0, seconds * 1000))
