"""What a media process has measured since api last asked.

Media forgets what it hands over, so its restart leaves api's totals as they are.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

from msgspec import Struct, field

from antiphon.inference.link.entries import Record

# Each bucket's upper end. A last one has no end.
BOUNDS_S = (0.001, 0.002, 0.005, 0.01, 0.02, 0.04, 0.07, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 2, 5, 15, 60)
WHOLE_REPLY = "total"

# What keeps a media process from taking a new call.
type Strain = Literal["media", "workers"]


class Histogram(Struct, array_like=True):
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_S) + 1))
    sum_s: float = 0.0

    def observe(self, values_s: Iterable[float]) -> None:
        counts = self.counts
        for value_s in values_s:
            counts[bisect_left(BOUNDS_S, value_s)] += 1
            self.sum_s += value_s

    def add(self, other: Self) -> None:
        self.counts = [a + b for a, b in zip(self.counts, other.counts, strict=True)]
        self.sum_s += other.sum_s

    def quantile_s(self, share: float) -> float:
        """Interpolated within its bucket, as Prometheus does."""
        rank, low_s = share * sum(self.counts), 0.0
        for high_s, count in zip(BOUNDS_S, self.counts, strict=False):
            if count and rank <= count:
                return low_s + (high_s - low_s) * rank / count
            rank, low_s = rank - count, high_s
        return low_s


class Place(NamedTuple):
    worker: str
    engine: str
    version: str
    region: str


class Sheet(Struct, array_like=True):
    """The figures of the calls in one place."""

    delays: dict[str, Histogram] = field(default_factory=dict)
    replies: dict[str, Histogram] = field(default_factory=dict)
    frames: int = 0
    filled_frames: int = 0
    delayed_frames: int = 0
    ended: int = 0
    failed: int = 0

    def delay(self, source: str) -> Histogram:
        return self.delays.get(source) or self.delays.setdefault(source, Histogram())

    def reply(self, stage: str) -> Histogram:
        return self.replies.get(stage) or self.replies.setdefault(stage, Histogram())

    def add(self, other: Self) -> None:
        for source, histogram in other.delays.items():
            self.delay(source).add(histogram)
        for stage, histogram in other.replies.items():
            self.reply(stage).add(histogram)
        self.frames += other.frames
        self.filled_frames += other.filled_frames
        self.delayed_frames += other.delayed_frames
        self.ended += other.ended
        self.failed += other.failed


class Room(NamedTuple):
    """`sessions` are this media process's, and the slots are those of the whole worker."""

    sessions: int
    slots: int
    free_slots: int
    busy_share: float


class Read(Record, frozen=True):
    """Asks for `Readings`."""


class Readings(Record, frozen=True):
    sheets: dict[Place, Sheet]
    tick_lateness: Histogram
    refusals: dict[str, int]
    # The rest is how things stand now.
    rooms: dict[Place, Room]
    load_share: float
    unstored_journals: int
    jobs: int
