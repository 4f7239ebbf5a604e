"""What a call says for and against handing a turn over, as numbers."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from antiphon.inference.delegation.reader import Floats, Reading

# Kinds of turn that call for the backend, unless the voice has been told the answer.
QUESTIONS = "business", "lookup", "live"
REQUESTS = *QUESTIONS, "action", "reasoning"

_INSTRUCTED = {"reference": 3, "rule": 3, "rule_for_field": 5, "rule_for_all": 8, "kept": -2}
_ANSWERING = {"work": 2, "offer": 2, "request": 2}
# For each kind of turn, the log odds of handing it over: `always`, and what each sign that bears on
# it adds. These are the guesses that fitting starts from.
GATES: dict[str, dict[str, float]] = {
    "chat": {"always": -4, "offer": 2},
    "repeat": {"always": -4},
    "recall": {"always": -4, "request": 3, "work": 2},
    "knowledge": {"always": -4, "tool": 0, **_INSTRUCTED},
    "story": {"always": -4, "rule_for_stories": 8},
    "business": {"always": 4, "known": -3, "covered": -3, "rule": 1},
    "lookup": {"always": 5, "known": -2, "covered": -3, "tool": 1},
    "live": {"always": 5, "known": -2, "covered": -3, "tool": 1},
    "action": {"always": 4},
    "reasoning": {"always": 4},
    "detail": {"always": -3, "tool": 4, **_ANSWERING},
    "assent": {"always": -3, "offer": 5, "request": 1},
    "correction": {"always": -2, "work": 2, "request": 3},
    "progress": {"always": -3, "work": 2, "request": 3},
    "murmur": {"always": -4, "offer": 6},
    "refusal": {"always": -3, "offer": 2},
}
SIGNS = tuple(dict.fromkeys(sign for gate in GATES.values() for sign in gate))
# Unrelated sentences are about this alike, and a question and its answer about that.
_UNRELATED, _RELATED = 0.1, 0.5
_COMPARED_FACTS = 3
# Instructions often keep the voice from advising on one of these, in words unlike any question's.
_FIELDS = "health", "law", "finance"


@dataclass(frozen=True, slots=True)
class Surroundings:
    """A call as it stands before a turn. `known` is the part that the voice itself can draw on."""

    tools: Sequence[Reading]
    rules: Sequence[Reading]
    known: Sequence[Reading]
    last_turn: Reading | None
    last_reply: Reading | None
    asked: bool
    handed_over: bool


def signs(turn: Reading, around: Surroundings) -> Floats:
    """In the order of SIGNS. Each is near 0 when absent and near 1 when plain."""

    def nearest(
        readings: Iterable[Reading], *roles: str, by: Callable[[Reading], float] = turn.likeness
    ) -> float:
        nearness = ((by(each) - _UNRELATED) * each.chance(*roles) for each in readings)
        return max([0, *nearness]) / (_RELATED - _UNRELATED)

    def stated(role: str) -> float:
        return max((rule.chance(role) for rule in around.rules), default=0) ** 2

    def same_field(rule: Reading) -> float:
        return rule.chance("hand_over") * sum(turn.chance(f) * rule.chance(f) for f in _FIELDS)

    facts = heapq.nlargest(_COMPARED_FACTS, around.known, lambda fact: nearest([fact], "fact"))
    work = around.last_reply.chance("working") if around.last_reply else 0
    request = around.last_turn.chance(*REQUESTS) if around.last_turn else 0
    values = {
        "always": 1,
        "known": nearest(facts, "fact"),
        "covered": nearest(facts, "fact", by=turn.coverage),
        "tool": nearest(around.tools, "system", "reference"),
        "reference": nearest(around.tools, "reference"),
        "rule": nearest(around.rules, "hand_over"),
        "rule_for_field": max(map(same_field, around.rules), default=0),
        "rule_for_all": stated("hand_over_all"),
        "rule_for_stories": stated("hand_over_stories"),
        "kept": nearest(around.rules, "keep"),
        "work": work,
        "offer": work * around.asked,
        "request": max(request, around.handed_over),
    }
    return np.array([values[sign] for sign in SIGNS], np.float32)


def kinds(turn: Reading) -> Floats:
    return np.array([turn.chances[kind] for kind in GATES], np.float32)


def gate_chances(signs: Floats, gates: Floats) -> Floats:
    """The chance of handing over, if the turn is of each kind. `gates` is [kinds, signs]."""
    return np.asarray(1 / (1 + np.exp(-signs @ gates.T)))
