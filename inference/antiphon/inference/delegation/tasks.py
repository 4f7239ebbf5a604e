"""The tasks of one call, from draft to final, and whether their tools may act yet."""

from collections.abc import Callable

from msgspec.structs import replace

from antiphon.inference.delegation.decision import Decision
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import CallerTurn, Task

MOST_OPEN = 8
# Each draft costs a request to the backend, so while the caller is in full flow they are rationed.
_DRAFT_EVERY_MS = 800
# "Tuesday... no, Thursday" comes within this, though the turn seemed over.
SECOND_THOUGHTS_MS = 1200


class Tasks:
    def __init__(self, tell: Callable[[Task | CallerTurn], None]) -> None:
        self.open: dict[int, str] = {}
        self._tell = tell
        self._draft: Task | None = None
        self._now_ms = self._drafted_ms = self._held_until_ms = 0
        self._holding = self._inherited = False

    def step(self, now_ms: int, hearing: bool) -> None:
        """Starts a frame. The caller's turn is in progress while we are `hearing` them."""
        self._now_ms = now_ms
        if self._inherited:
            self._inherited, self._held_until_ms = False, now_ms + SECOND_THOUGHTS_MS
        if not hearing:
            self.withdraw()
        self._hold(now_ms < self._held_until_ms or (hearing and bool(self.open or self._draft)))

    def draft(self, text: str, end_ms: int, decision: Decision, paused: bool) -> None:
        if decision.move != "delegate":
            if paused:
                self.withdraw()
            return
        task, last = self._next(text, end_ms, decision), self._draft
        if last and (task.text, task.corrects) == (last.text, last.corrects):
            return
        if paused or not last or self._now_ms - self._drafted_ms >= _DRAFT_EVERY_MS:
            self._hold(True)
            self._draft, self._drafted_ms = task, self._now_ms
            self._tell(task)

    def withdraw(self) -> None:
        if self._draft:
            self._tell(replace(self._draft, stage="withdrawn"))
            self._draft = None

    def finalise(self, text: str, end_ms: int, decision: Decision) -> Task:
        task = replace(self._next(text, end_ms, decision), stage="final")
        self._draft = None
        if decision.acts:
            self._held_until_ms = end_ms + SECOND_THOUGHTS_MS
        self._hold(True)
        self._tell(task)
        self.adopt(task)
        return task

    def adopt(self, task: Task) -> None:
        """Takes a final task for open, as when it comes from the journal."""
        self.close(task.corrects)
        self.open[task.number] = task.text
        if len(self.open) > MOST_OPEN:
            self.close(next(iter(self.open)))

    def keep_holding(self) -> None:
        """The turn was open under another instance, and it is not known for how much longer."""
        self._holding = self._inherited = True

    def close(self, number: int | None) -> None:
        if number is not None:
            self.open.pop(number, None)

    def _next(self, text: str, end_ms: int, decision: Decision) -> Task:
        last = self._draft
        # A recogniser often changes its punctuation alone, which must not cost the early work.
        if last and plain_words(last.text) == plain_words(text):
            text = last.text
        number = last.number if last else self._now_ms // FRAME_MS
        return Task(number, "draft", text, end_ms, decision.corrects)

    def _hold(self, on: bool) -> None:
        if on != self._holding:
            self._holding = on
            self._tell(CallerTurn(on))
