"""A ramp from one version to another. It does no I/O and reads no clock.

All of its state is plain data in one row. Whichever gateway holds that row's lock adds what it has
seen and judges the whole, so there is no leader, and each step is taken once.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, field

from antiphon.api.fleet.rollout import comparison
from antiphon.api.fleet.rollout.comparison import Margins
from antiphon.api.fleet.rollout.tally import Evidence, Tally

type Status = Literal["running", "paused", "completed", "rolled_back"]
type Cause = Literal["late_frames", "errors", "reply_time", "operator"]

# The latest spans are judged apart from the stage, whose good hours would hide a bad minute.
SPAN_S, SPANS = 5, 6
# Late frames must be in this many. A stall of a moment can touch two.
BAD_SPANS = 4
_ENOUGH_REPLIES = 200


class Ramp(Struct):
    """Each of `stages` is a percentage of new sessions. The last is 100."""

    stages: list[float]
    hold_s: int
    min_sessions: int
    margins: Margins
    stage_since_s: float
    status: Status = "running"
    stage: int = 0
    cause: Cause | None = None
    reason: str | None = None
    total: Evidence = field(default_factory=Evidence)
    this_stage: Evidence = field(default_factory=Evidence)
    # By the span's number, counted from 1970.
    recent: dict[int, Evidence] = {}

    @property
    def percent(self) -> float:
        return 0 if self.status == "rolled_back" else self.stages[self.stage]

    @property
    def is_over(self) -> bool:
        return self.status in ("completed", "rolled_back")

    def take(self, news: Evidence, now_s: float) -> None:
        """Call it about once a second, with or without news."""
        if self.is_over:
            return
        span = int(now_s // SPAN_S)
        self.recent = {n: one for n, one in self.recent.items() if span - SPANS < n <= span}
        for evidence in self.total, self.this_stage, self.recent.setdefault(span, Evidence()):
            evidence.add(news)
        due = self.status == "running" and not self.waits_for(now_s)
        for cause, reason in self._findings(now_s, due):
            if reason:
                self.roll_back(cause, reason)
                return
        # Trouble that has only just begun gets the time to show whether it lasts.
        if due and not any(self._late(self.recent.get(n)) for n in (span - 1, span)):
            self.advance(now_s)

    def waits_for(self, now_s: float) -> str | None:
        """What the stage still lacks. Time alone proves nothing of a candidate."""
        lacks = []
        if (left_s := self.stage_since_s + self.hold_s - now_s) > 0:
            lacks.append(f"{left_s:.0f} s")
        if (left := self.min_sessions - self.this_stage.candidate.sessions) > 0:
            lacks.append(f"{left} more new sessions on the candidate")
        return " and ".join(lacks) or None

    def advance(self, now_s: float) -> None:
        if self.stage + 1 == len(self.stages):
            self.status = "completed"
        else:
            self.stage, self.stage_since_s, self.this_stage = self.stage + 1, now_s, Evidence()

    def roll_back(self, cause: Cause, reason: str) -> None:
        self.status, self.cause, self.reason = "rolled_back", cause, reason

    def _findings(self, now_s: float, due: bool) -> Iterator[tuple[Cause, str | None]]:
        lately = Evidence()
        for evidence in self.recent.values():
            lately.add(evidence)
        if sum(bool(self._late(one)) for one in self.recent.values()) >= BAD_SPANS:
            yield "late_frames", self._late(lately)
        if due:
            yield "late_frames", self._late(self.this_stage)
        spans_s = SPAN_S * len(self.recent), now_s - self.stage_since_s
        for evidence, span_s in zip((lately, self.this_stage), spans_s, strict=True):
            candidate, margins = evidence.candidate, self.margins
            yield "errors", comparison.errors(self._baseline(evidence), candidate, margins, span_s)
            # Replies are few, and those of earlier stages make the baseline's figure surer.
            yield "reply_time", comparison.reply_time(self._replies(evidence), candidate, margins)

    def _late(self, evidence: Evidence | None) -> str | None:
        if evidence is None:
            return None
        return comparison.late_frames(self._baseline(evidence), evidence.candidate, self.margins)

    def _baseline(self, evidence: Evidence) -> Tally:
        """Towards 100% it has no sessions left, and its earlier ones stand for it."""
        return evidence.baseline if evidence.baseline.frames else self.total.baseline

    def _replies(self, evidence: Evidence) -> Tally:
        enough = evidence.baseline.replies >= _ENOUGH_REPLIES
        return evidence.baseline if enough else self.total.baseline
