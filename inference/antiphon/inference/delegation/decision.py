"""Decides what becomes of a caller's turn, whole or so far."""

import dataclasses
import functools
from collections.abc import Generator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from antiphon.inference.delegation import evidence
from antiphon.inference.delegation.evidence import QUESTIONS, REQUESTS, Surroundings
from antiphon.inference.delegation.reader import Classifier, Encoder, Floats, Reader, Reading, embed
from antiphon.inference.delegation.situation import Scene, Situation, read_scene
from antiphon.inference.delegation.text import plain_words, sentences

FITTED_FILE = "decision.npz"
# A turn does not wait for long instructions to be read to their end.
_MOST_CAUGHT_UP = 24
_LAST_SENTENCES = 3
_SAME_TOPIC = 0.3
_ONLY_ASKS = 0.8


@dataclass(frozen=True, slots=True)
class Decision:
    """`answer` leaves the turn to the voice. `repeat` asks for the last result again. The last two
    need an open task: a murmur, which calls for nothing, and a question about how it is going.
    `decline` says that there is nobody to answer in the turn's language.

    A task that `acts` may change something, and so should leave the caller time to correct it.
    """

    move: Literal["answer", "delegate", "repeat", "ignore", "reassure", "decline"]
    corrects: int | None = None
    acts: bool = True


@dataclass(frozen=True, slots=True)
class Judge:
    """The fitted model, which all sessions share. Only one thread may use it."""

    reader: Reader
    gates: Floats

    @classmethod
    def load(cls, encoder: Encoder, folder: Path) -> Judge:
        """`folder` holds what `fitting.save` wrote."""
        with np.load(folder / FITTED_FILE) as saved:
            classifiers = [
                Classifier(*(saved[f"{f.name}{index}"] for f in dataclasses.fields(Classifier)))
                for index in range(saved["classifiers"])
            ]
            return cls(Reader(functools.partial(embed, encoder), classifiers), saved["gates"])

    def chance(self, turn: Reading, around: Surroundings) -> float:
        """That the turn needs the backend."""
        by_kind = evidence.gate_chances(evidence.signs(turn, around), self.gates)
        return float(evidence.kinds(turn) @ by_kind)


class Decider:
    """One session's decisions. Each method looks at the situation now, and works when stepped."""

    def __init__(self, judge: Judge, situation: Situation) -> None:
        self._judge, self._situation = judge, situation
        self._readings: dict[str, Reading] = {}

    def read_ahead(self) -> Generator[None]:
        """Reads what is new in the situation, so that the next decision need not."""
        return read_scene(self._judge.reader, self._situation.scene(), self._readings)

    def decide(
        self, text: str, tasks: Mapping[int, str], repeatable: bool = False
    ) -> Generator[None, None, Decision]:
        """`tasks` holds the text of each that the turn could correct, the oldest first. It is
        `repeatable` if the last thing said was a given text."""
        policy = self._situation.policy
        every = policy is not None and policy.turns == "every"
        return self._decide(text, dict(tasks), self._situation.scene(), every, repeatable)

    def _decide(
        self, text: str, tasks: dict[int, str], scene: Scene, every: bool, repeatable: bool
    ) -> Generator[None, None, Decision]:
        read = self._judge.reader.read
        yield from read_scene(self._judge.reader, scene, self._readings, _MOST_CAUGHT_UP)
        around, turn = scene.surroundings(self._readings), read(text)
        if repeatable and turn.chance("repeat") > 0.5:
            return Decision("repeat")
        chance = self._judge.chance(turn, around)
        if chance <= 0.5 and len(parts := sentences(text)) > 1:
            # A request is easily lost among the small talk around it.
            for part in map(read, parts[-_LAST_SENTENCES:]):
                alone = self._judge.chance(part, around) * part.chance(*REQUESTS)
                chance = max(chance, alone**2)
        needed = every or chance > 0.5
        if tasks and (decision := self._about_tasks(text, turn, tasks, needed, around)):
            return decision
        if not needed:
            return Decision("answer")
        return Decision("delegate", acts=turn.chance(*QUESTIONS, "reasoning") < _ONLY_ASKS)

    def _about_tasks(
        self, text: str, turn: Reading, tasks: dict[int, str], needed: bool, around: Surroundings
    ) -> Decision | None:
        """What the turn means for work that is under way, unless it has nothing to do with that."""
        if plain_words(text) in map(plain_words, tasks.values()):
            return Decision("reassure")
        likeness = {n: turn.likeness(self._judge.reader.read(t)) for n, t in tasks.items()}
        nearest = max(likeness, key=likeness.__getitem__)
        # After another question, "And Spain?" is more of that, but "Make it Friday" is not.
        strayed = (
            not around.handed_over
            and around.last_turn is not None
            and around.last_turn.chance("knowledge", "story") > 0.5
            and turn.likeness(around.last_turn) > likeness[nearest]
        )
        # "No" alone is the start of a correction, but "No, that's all, thanks" is a goodbye.
        curt = len(plain_words(text)) <= 2
        chances = {
            "murmur": turn.chance("murmur", "assent"),
            "progress": turn.chance("progress"),
            "amends": turn.chance("correction", "detail") + curt * turn.chance("refusal"),
            "request": turn.chance(*REQUESTS),
            "talk": turn.chance("chat", "repeat", "recall", "knowledge", "story"),
            "refusal": (not curt) * turn.chance("refusal"),
        }
        match max(chances, key=chances.__getitem__):
            case "murmur" if not around.asked:
                return Decision("ignore")
            case "progress":
                return Decision("reassure")
            case "amends" if not strayed and (not around.asked or turn.chance("correction") > 0.5):
                return Decision("delegate", corrects=next(reversed(tasks)))
            case "request" if needed and turn.chance("revises") > 0.5:
                return Decision("delegate", nearest) if likeness[nearest] > _SAME_TOPIC else None
        return None
