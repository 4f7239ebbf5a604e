"""Everything about delegation that one session needs, behind one object on the frame clock.

Each frame, an engine calls `step`, then `consider` if the caller's turn could be over, and
`end_turn` once it is. When the floor is free it speaks `agenda.lines[0]` between `begin` and `end`.
It sends `take_notes()` with the frame, after the caller's words.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Protocol

from antiphon.inference.delegation import commentary, foreign
from antiphon.inference.delegation.agenda import Agenda, Line, Outcome
from antiphon.inference.delegation.decision import Decider, Decision, Judge
from antiphon.inference.delegation.situation import Situation
from antiphon.inference.delegation.tasks import Tasks
from antiphon.inference.link.entries import (
    Context,
    Direction,
    Entry,
    Notice,
    Policy,
    Said,
    Say,
    Seed,
    StopSpeech,
    Task,
    TaskEnded,
    Word,
)
from antiphon.inference.link.messages import Note

# A decision goes before the reply that it may call off, and reading ahead before other such work.
_DECISION_SLACK_MS, _READ_AHEAD_SLACK_MS = -10, 400


class Job(Protocol):
    def poll(self) -> Any: ...

    def cancel(self) -> None: ...


# Takes work, and a function that says how many milliseconds its next step can wait.
type Submit = Callable[[Generator[None, None, Any], Callable[[], float]], Job]


class Full(ValueError):
    pass


class Desk:
    """`brief` is what the voice was given of the instructions, if that is not the whole."""

    def __init__(
        self,
        judge: Judge,
        submit: Submit,
        instructions: str,
        entries: Sequence[Entry],
        brief: str | None = None,
    ) -> None:
        self._notes: list[Note] = []
        self.tasks, self.agenda = Tasks(self._notes.append), Agenda(self._notes.append)
        self._situation = Situation(instructions, brief=brief)
        self._decider, self._submit = Decider(judge, self._situation), submit
        self._deciding: tuple[object, Job] | None = None
        self._reading: Job | None = None
        self._unread = True
        # What each task asked, until its answer has been heard. Typed input is under None.
        self._questions: dict[int | None, str] = {}
        self._last_result = ""
        self._asked = False
        self.idiom = foreign.Idiom()
        # Whether a text is in a language that the voice could not put in its own words.
        self.is_unreadable: Callable[[str], bool] = lambda _: False
        self.recall(entries)

    def recall(self, entries: Sequence[Entry]) -> None:
        """Takes in what happened under another instance."""
        for entry in entries:
            self._situation.add(entry)
            self._unread |= not (isinstance(entry, Word) and entry.role == "assistant")
            match entry:
                case Task(stage="final"):
                    self.tasks.adopt(entry)
                    self._follow(entry)
                case Said():
                    self.agenda.forget(entry.speech)
                case Context(kind="commentary"):
                    self.tasks.close(entry.task)
                case Say() | TaskEnded():
                    self.direct(entry)
        self._situation.mark()
        self._notes.clear()
        self._forget_closed()

    def step(self, now_ms: int, hearing: bool) -> None:
        """`hearing` is true from the caller's first sound until their turn ends or is dismissed."""
        self.tasks.step(now_ms, hearing)
        self.agenda.step(now_ms)
        self.agenda.phrases.language = self.idiom.code
        self.read_ahead()

    def read_ahead(self) -> None:
        if self._reading:
            self._reading.poll()
        if self._unread and self._situation.policy and not self.agenda.lines:
            if self._reading:
                self._reading.cancel()
            self._reading = self._submit(self._decider.read_ahead(), lambda: _READ_AHEAD_SLACK_MS)
            self._unread = False

    def take_notes(self) -> list[Note]:
        notes = self._notes.copy()
        self._notes.clear()
        return notes

    def close(self) -> None:
        for job in filter(None, [self._reading, self._deciding and self._deciding[1]]):
            job.cancel()

    def direct(self, direction: Direction) -> None:
        """After `StopSpeech`, the engine must also drop any reply of its own."""
        match direction:
            case Policy():
                self._learn(direction)
            case Seed():
                self._learn(direction)
                self._questions[None] = direction.text
            case Say():
                self.agenda.say(direction)
            case Notice(kind="failed"):
                self.tasks.close(direction.task)
                self.agenda.notify(direction)
            case Notice() if direction.task is None or direction.task in self.tasks.open:
                self.agenda.notify(direction)
            case TaskEnded():
                self.tasks.close(direction.task)
                self.agenda.drop_fillers(direction.task)
                if direction.outcome == "cancelled":
                    self.agenda.drop_task(direction.task)
            case StopSpeech():
                self.agenda.drop_all()

    def add_context(self, context: Context) -> Context:
        """Returns what of it is left for the engine, which may be no text. Raises `Full`."""
        if context.kind != "commentary" or context.task is None:
            self._learn(context)
            if context.kind != "commentary" or not self.is_unreadable(context.text):
                return context
            if not self.agenda.add(Line(context.text, None)):
                raise Full("Too many texts are waiting to be spoken.")
            return Context("commentary", "")
        if self.agenda.is_dropped(context.task):
            return Context("commentary", "")
        words, directive = commentary.voice(context.text)
        if words and not self.agenda.add(Line(words, context.task)):
            raise Full("Too many results are waiting to be spoken.")
        self.direct(TaskEnded(context.task))
        return Context("commentary", directive)

    def consider(self, text: str, end_ms: int, paused: bool) -> Decision | None:
        """The decision if the turn were `text`, or None while that is being made. Sends drafts."""
        if not (policy := self._situation.policy) or not text:
            return Decision("answer")
        tasks = self._correctable()
        if self.idiom.code != "en":
            repeatable = bool(self._last_result)
            by_rule = foreign.decide(text, self.idiom, policy, tasks, repeatable, self._asked)
            self.tasks.draft(text, end_ms, by_rule, paused)
            return by_rule
        if not self._deciding or self._deciding[0] != (text, policy, tasks):
            if self._deciding:
                self._deciding[1].cancel()
            steps = self._decider.decide(text, tasks, bool(self._last_result))
            self._deciding = (text, policy, tasks), self._submit(steps, lambda: _DECISION_SLACK_MS)
        decision: Decision | None = self._deciding[1].poll()
        if decision:
            self.tasks.draft(text, end_ms, decision, paused)
        return decision

    def end_turn(self, text: str, end_ms: int, decision: Decision) -> None:
        """Carries out the decision. Only after `answer` may the voice reply in its own words."""
        self._deciding = None
        if decision.move != "delegate":
            self.tasks.withdraw()
        if decision.move != "ignore":
            self._situation.mark()
            self._learn(Seed("user", text))
        match decision.move:
            case "delegate":
                self._learn(task := self.tasks.finalise(text, end_ms, decision))
                self._follow(task)
            case "reassure" if self.tasks.open:
                self.agenda.notify(Notice("waiting", next(reversed(self.tasks.open))))
            case "repeat":
                self.agenda.add(Line(self._last_result, None, retried=True))
            case "decline":
                kinds = ["unable", "english"][: 1 + self.idiom.has_english]
                self.agenda.add(Line(" ".join(self.agenda.phrases.next(k, 0) for k in kinds), None))
        self._forget_closed()

    def retract_turn(self) -> None:
        """The turn that was left to the voice goes on after all, and will be given again whole."""
        self._situation.rewind()

    def said(self, word: Word) -> None:
        """Give it every word of the assistant's."""
        self._situation.add(word)
        self._asked = "?" in word.text
        if not any(line.started for line in self.agenda.lines):
            self._last_result = ""

    def finished_speaking(self) -> None:
        self._unread = True

    def begin(self, line: Line) -> str:
        """Returns the caller's words that it answers, if the voice has yet to be told of them."""
        line.started = True
        return "" if line.filler else self._questions.get(line.task, "")

    def end(self, line: Line, outcome: Outcome) -> None:
        if not line.filler:
            self._questions.pop(line.task, None)
            self._last_result = "" if self.agenda.is_dropped(line.task) else line.text
        self.agenda.finish(line, outcome)

    def _learn(self, entry: Entry) -> None:
        self._situation.add(entry)
        self._unread = True

    def _follow(self, task: Task) -> None:
        before = ""
        if task.corrects is not None:
            before = self._questions.pop(task.corrects, "")
            self.agenda.drop_task(task.corrects)
        self._questions[task.number] = f"{before} {task.text}".lstrip()
        self._last_result = ""

    def _correctable(self) -> dict[int, str]:
        """The open tasks, and those whose answer the caller has not heard."""
        unheard = {line.task for line in self.agenda.lines}
        return {
            number: self._questions.get(number) or self.tasks.open.get(number, "")
            for number in sorted(n for n in {*self.tasks.open, *unheard} if n is not None)
        }

    def _forget_closed(self) -> None:
        wanted = {None, *self._correctable()}
        self._questions = {n: text for n, text in self._questions.items() if n in wanted}
