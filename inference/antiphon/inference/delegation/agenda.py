"""The texts that wait for the floor, to be spoken as written: results, exact words and notices."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from antiphon.inference.delegation.phrases import Phrases
from antiphon.inference.link.entries import Notice, Passage, Said, Say

type Outcome = Literal["spoken", "interrupted", "dropped"]

MOST_LINES, MOST_CHARS = 16, 8000
_REMEMBERED = 256
# The next piece could yet make "example." part of "example.com", but would not be this late.
_CLAUSE_OVER_MS = 60
_OPEN_CLAUSE = re.compile(r"[^\W\d]{2}[.,;:?!]$")
_LAST_CLAUSE = re.compile(r".*[.,;:?!\n](?=\s)", re.DOTALL)


@dataclass(slots=True, eq=False)
class Line:
    """`text` grows until it is `complete`. A `filler` says only that work goes on."""

    text: str
    task: int | None
    speech: int | None = None
    complete: bool = True
    filler: bool = False
    started: bool = False
    cut_short: bool = False
    retried: bool = False
    grown_ms: int = 0
    firm: bool = False

    @property
    def passage(self) -> Passage:
        text = self.text if self.speech is None or self.cut_short else ""
        return Passage(text, self.complete, self.task, self.speech, self.filler, self.cut_short)


class Agenda:
    """An engine speaks `lines[0]`, and must fall silent if that leaves the list meanwhile."""

    def __init__(self, tell: Callable[[Said], None]) -> None:
        self.lines: list[Line] = []
        self._tell = tell
        self.phrases = Phrases()
        self._now_ms = 0
        self._done_speeches = deque[int](maxlen=_REMEMBERED)
        self._dropped_tasks = deque[int](maxlen=_REMEMBERED)

    def step(self, now_ms: int) -> None:
        self._now_ms = now_ms
        for line in self.lines:
            idle = not line.complete and now_ms - line.grown_ms >= _CLAUSE_OVER_MS
            if idle and _OPEN_CLAUSE.search(line.text[-3:]):
                line.text += " "

    def say(self, piece: Say) -> None:
        if piece.speech in self._done_speeches:
            return
        line = next((line for line in self.lines if line.speech == piece.speech), None)
        if line is None:
            line = Line("", piece.task, piece.speech, complete=False, firm=piece.firm)
            if not self.add(line):
                self._report(line, "dropped")
                return
        if line.complete:
            return
        line.text, line.complete, line.grown_ms = line.text + piece.text, piece.last, self._now_ms
        if len(line.text) > MOST_CHARS:
            line.text = line.text[:MOST_CHARS]
            self._cut(line)

    def add(self, line: Line) -> bool:
        """False if there is no room, or its task is no longer wanted."""
        self.drop_fillers(line.task)
        if line.firm:
            self.lines.insert(sum(one.started or one.firm for one in self.lines), line)
            return True
        if len(self.lines) >= MOST_LINES or self.is_dropped(line.task):
            return False
        self.lines.append(line)
        return True

    def notify(self, notice: Notice) -> None:
        filler = notice.kind != "failed"
        # Whatever is about to be said shows as well as a filler would that we are still there.
        if filler and any(
            line.complete or line.started or line.task == notice.task for line in self.lines
        ):
            return
        for line in self.lines:
            if not filler and line.task == notice.task and not line.complete:
                self._cut(line)
        line = Line(self.phrases.next(notice.kind, notice.task or 0), notice.task, filler=filler)
        if self.add(line) and filler and not (self.lines[0].started or self.lines[0].firm):
            self.lines.insert(0, self.lines.pop())

    def is_dropped(self, task: int | None) -> bool:
        return task in self._dropped_tasks

    def drop_fillers(self, task: int | None) -> None:
        self._drop(lambda line: line.filler and line.task == task and not line.started)

    def drop_task(self, task: int) -> None:
        """Nothing more is said of it, now or later."""
        self._dropped_tasks.append(task)
        self._drop(lambda line: line.task == task and not (line.filler and line.started))

    def drop_all(self) -> None:
        self._drop(lambda line: not line.firm)

    def forget(self, speech: int) -> None:
        """It was dealt with before this session was built."""
        self.lines = [line for line in self.lines if line.speech != speech]
        self._done_speeches.append(speech)

    def finish(self, line: Line, outcome: Outcome) -> None:
        if line in self.lines:
            self.lines.remove(line)
            self._report(line, "interrupted" if line.cut_short and outcome == "spoken" else outcome)

    def retract(self, line: Line) -> None:
        """The caller spoke over its first words. It gets one more try, once they have finished."""
        if (line.filler or line.retried) and not line.firm:
            self.finish(line, "interrupted")
        line.started, line.retried = False, True

    def _cut(self, line: Line) -> None:
        whole = _LAST_CLAUSE.match(line.text)
        line.text, line.complete, line.cut_short = whole[0] if whole else "", True, True

    def _drop(self, unwanted: Callable[[Line], bool]) -> None:
        for line in list(filter(unwanted, self.lines)):
            self.finish(line, "interrupted" if line.started else "dropped")

    def _report(self, line: Line, outcome: Outcome) -> None:
        if line.speech is not None:
            self._done_speeches.append(line.speech)
            self._tell(Said(line.speech, outcome))
