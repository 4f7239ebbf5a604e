"""What one call has been told, and has said, that bears on handing a turn over."""

import functools
import re
from collections import deque
from collections.abc import Generator, Iterable
from dataclasses import dataclass

from antiphon.inference.delegation.brief import condense
from antiphon.inference.delegation.evidence import Surroundings
from antiphon.inference.delegation.reader import Reader, Reading
from antiphon.inference.delegation.text import sentences
from antiphon.inference.link.entries import Context, Entry, Policy, Seed, Summary, Task, Tool, Word

# Each sentence takes a run of the encoder, so these bound the work of a session.
_MOST_RULE_CHARS, _MOST_RULES, _MOST_TOOLS, _MOST_NOTES = 20_000, 400, 256, 48
_LONGEST_TURN_CHARS = 1000
_CLAUSE_BREAK = re.compile(r"(?:;|,\s+(?:and|but))\s+(?=(?:\S+\s+){3})")


@dataclass(frozen=True, slots=True)
class Scene:
    """A `Situation` at one moment, which another thread may read."""

    instructions: str
    brief: str
    tools: tuple[str, ...]
    added_rules: tuple[str, ...]
    notes: tuple[str, ...]
    last_turn: str
    last_reply: str
    handed_over: bool

    @property
    def rules(self) -> tuple[str, ...]:
        return *self.added_rules, *_read_out(self.instructions)

    @property
    def known(self) -> tuple[str, ...]:
        return *self.notes, *self.added_rules, *_read_out(self.brief)

    @property
    def texts(self) -> list[str]:
        """All that there is to read, the most telling first."""
        every = self.last_reply, self.last_turn, *self.tools, *self.known, *self.rules
        return [text for text in dict.fromkeys(every) if text]

    def surroundings(self, readings: dict[str, Reading]) -> Surroundings:
        """Whatever has not been read yet is left out."""
        tools, rules, known = (
            [readings[text] for text in texts if text in readings]
            for texts in (self.tools, self.rules, self.known)
        )
        last = readings.get(self.last_turn), readings.get(self.last_reply)
        return Surroundings(
            tools, rules, known, *last, self.last_reply.endswith("?"), self.handed_over
        )


def read_scene(
    reader: Reader, scene: Scene, readings: dict[str, Reading], most: int | None = None
) -> Generator[None]:
    """Brings `readings` up to date with the scene, or nearer to that by `most` sentences."""
    texts = scene.texts
    for stale in readings.keys() - set(texts):
        del readings[stale]
    for count, text in enumerate([text for text in texts if text not in readings][:most], 1):
        readings[text] = reader.read(text)
        if count % 4 == 0:
            yield


class Situation:
    """`brief` is what the voice was given of the instructions, if that is not the whole."""

    def __init__(
        self, instructions: str, entries: Iterable[Entry] = (), brief: str | None = None
    ) -> None:
        self.policy: Policy | None = None
        self._tools: tuple[str, ...] = ()
        self._instructions, self._brief = instructions, instructions if brief is None else brief
        self._rules = deque[str](maxlen=_MOST_RULES)
        self._notes = deque[str](maxlen=_MOST_NOTES)
        self._summary: list[str] = []
        self._turns = {"user": "", "assistant": ""}
        self._speaker = ""
        self._handed_over = False
        for entry in entries:
            self.add(entry)
        self.mark()

    def add(self, entry: Entry) -> None:
        """Takes a journal entry, or its like in mid-call. Give it a turn once that is over."""
        match entry:
            case Policy():
                self.policy = entry
                self._tools = tuple(map(_describe, entry.tools[:_MOST_TOOLS]))
            case Context(kind="instructions") | Seed(role="developer"):
                self._rules += _clauses(entry.text)[-_MOST_NOTES:]
            case Summary():
                self._summary = _clauses(entry.text)[: 2 * _MOST_NOTES]
            case Context(kind="thinking"):
                self._notes += _clauses(entry.text)
            case Task():
                self._handed_over = True
            case Word() | Seed():
                self._handed_over &= entry.role == "assistant"
                if entry.role != self._speaker:
                    if entry.role == "assistant":
                        self._notes += sentences(self._turns["user"])
                    self._speaker, self._turns[entry.role] = entry.role, ""
                text = f"{self._turns[entry.role]} {entry.text}"
                self._turns[entry.role] = text[-_LONGEST_TURN_CHARS:].strip()

    def mark(self) -> None:
        self._marked = self._turns.copy(), self._speaker, self._handed_over

    def rewind(self) -> None:
        """Forgets the turns since the last `mark`."""
        self._turns, self._speaker, self._handed_over = self._marked
        self.mark()

    def scene(self) -> Scene:
        # A question that has had its answer is no longer what the caller replies to.
        reply = sentences(self._turns["assistant"]) if self._speaker == "assistant" else []
        questions = [sentence for sentence in reply[-2:] if sentence.endswith("?")]
        return Scene(
            self._instructions,
            self._brief,
            self._tools,
            tuple(self._rules),
            (*self._notes, *self._summary),
            self._turns["user"],
            "".join((questions or reply)[-1:]),
            self._handed_over,
        )


@functools.lru_cache(64)
def _read_out(instructions: str) -> tuple[str, ...]:
    """Long ones take a while, so this is left to whoever reads a scene, off the frame clock."""
    return tuple(_clauses(condense(instructions, _MOST_RULE_CHARS, len))[:_MOST_RULES])


def _clauses(text: str) -> list[str]:
    return [clause for sentence in sentences(text) for clause in _CLAUSE_BREAK.split(sentence)]


def _describe(tool: Tool) -> str:
    name = re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", tool.name)
    return f"{name}: {tool.description[:300]}"
