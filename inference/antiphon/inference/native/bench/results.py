"""What the benchmark measures."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from antiphon.inference.native.model.shapes import STEP_MS, STEP_SAMPLES
from antiphon.inference.native.model.tokens import Floats

_WARM_STEPS = 5


@dataclass(frozen=True)
class Point:
    sessions: int
    p50_ms: float
    p99_ms: float
    memory_gb: float

    @property
    def on_time(self) -> bool:
        return self.p99_ms < STEP_MS


@dataclass(frozen=True)
class Curve:
    """`frames` is each session's context, or 0 for one that has just begun."""

    system: str
    cache_bits: int
    frames: int
    points: list[Point]

    @property
    def best(self) -> Point | None:
        on_time = (point for point in self.points if point.on_time)
        return max(on_time, key=lambda point: point.sessions, default=None)


@dataclass(frozen=True)
class Live:
    """A run at the true clock, while further callers join one after another.

    A step's time runs from when it was due, and a prefill's from the caller's arrival.
    """

    sessions: int
    frames: int
    beside: str
    steps_ms: list[float]
    prefills_ms: list[float]
    recognitions_ms: list[float]


@dataclass(frozen=True)
class LogitError:
    """Against the same run with a single-precision cache."""

    cache_bits: int
    relative_error: float
    mean_kl_nats: float
    same_top_token: float


@dataclass
class Results:
    device: str
    versions: str
    size: str
    curves: list[Curve] = field(default_factory=list)
    live: list[Live] = field(default_factory=list)
    errors: list[LogitError] = field(default_factory=list)


def noise(sessions: int, random: np.random.Generator) -> Floats:
    return random.standard_normal((sessions, STEP_SAMPLES), np.float32) * np.float32(0.05)


def time_steps(step: Callable[[Floats], object], sessions: int, steps: int) -> tuple[float, float]:
    """The median and 99th percentile, in ms, from audio on the host to audio on the host."""
    random, taken_ms = np.random.default_rng(0), []
    for number in range(_WARM_STEPS + steps):
        if number == 1:
            # As in a worker: a full collection over the loaded libraries would outlast a step.
            gc.freeze()
        audio, started_s = noise(sessions, random), time.perf_counter()
        step(audio)
        taken_ms.append((time.perf_counter() - started_s) * 1000)
    gc.unfreeze()
    p50_ms, p99_ms = np.percentile(taken_ms[_WARM_STEPS:], [50, 99])
    return float(p50_ms), float(p99_ms)
