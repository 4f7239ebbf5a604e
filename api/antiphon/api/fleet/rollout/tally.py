"""Counts of how sessions fared. They add up in any order, so gateways can pool theirs."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from msgspec import Struct, field

from antiphon.inference.link.audio import FRAME_MS

# Slower replies count as this, which bounds a tally's size.
LONGEST_REPLY_MS = 10_000


class Tally(Struct):
    """`replies_ms` has the number of replies that took each time, in whole frames."""

    sessions: int = 0
    frames: int = 0
    late_frames: int = 0
    errors: int = 0
    replies_ms: dict[int, int] = {}

    @property
    def replies(self) -> int:
        return sum(self.replies_ms.values())

    @property
    def late_percent(self) -> float:
        return min(100, 100 * self.late_frames / max(self.frames, 1))

    def add(self, other: Tally) -> None:
        self.sessions += other.sessions
        self.frames += other.frames
        self.late_frames += other.late_frames
        self.errors += other.errors
        self.add_replies(other.replies_ms)

    def add_replies(self, replies_ms: Mapping[int, int]) -> None:
        for time_ms, count in replies_ms.items():
            step_ms = min(round(time_ms / FRAME_MS) * FRAME_MS, LONGEST_REPLY_MS)
            self.replies_ms[step_ms] = self.replies_ms.get(step_ms, 0) + count

    def reply_ms(self, quantile: float) -> int | None:
        times_ms, rank = sorted(self.replies_ms), quantile * self.replies
        ranks = accumulate(self.replies_ms[one] for one in times_ms)
        return next((ms for ms, seen in zip(times_ms, ranks, strict=True) if seen >= rank), None)

    def describe(self) -> dict[str, Any]:
        return {
            "sessions": self.sessions,
            "frames": self.frames,
            "late_frames": self.late_frames,
            "late_percent": round(self.late_percent, 3),
            "errors": self.errors,
            "replies": self.replies,
            "reply_p50_ms": self.reply_ms(0.5),
            "reply_p90_ms": self.reply_ms(0.9),
        }


class Evidence(Struct):
    """`shed` counts the shadows that were ended, or never begun, for lack of room."""

    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    shed: int = 0

    def add(self, other: Evidence) -> None:
        self.baseline.add(other.baseline)
        self.candidate.add(other.candidate)
        self.shed += other.shed

    def describe(self) -> dict[str, Any]:
        return {"baseline": self.baseline.describe(), "candidate": self.candidate.describe()}
