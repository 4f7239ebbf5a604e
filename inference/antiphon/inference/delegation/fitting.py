"""Fits the decision to the examples. It has no randomness, so every machine gets the same one."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from antiphon.inference.delegation import evidence
from antiphon.inference.delegation.decision import FITTED_FILE, Judge
from antiphon.inference.delegation.evidence import GATES, REQUESTS, SIGNS
from antiphon.inference.delegation.examples import CallTurn, call_turns, labelled
from antiphon.inference.delegation.reader import (
    Classifier,
    Encoder,
    Floats,
    Reader,
    Vectors,
    embed,
    kernel,
    softmax,
    standardise,
)

_RIDGE = 0.05
_SHARPNESSES = np.geomspace(2, 30, 25, dtype=np.float32)
_INVENTION_COST = 2
_GATE_STEPS, _GATE_RATE, _GATE_PULL = 100, 0.3, 0.15


@dataclass(frozen=True, slots=True)
class Fitted:
    classifiers: list[Classifier]
    gates: Floats

    def judge(self, vectors: Callable[[str], Vectors]) -> Judge:
        return Judge(Reader(vectors, self.classifiers), self.gates)


def save(encoder: Encoder, folder: Path) -> None:
    fitted = fit(functools.cache(functools.partial(embed, encoder)), call_turns())
    arrays: dict[str, Any] = {"gates": fitted.gates, "classifiers": len(fitted.classifiers)}
    for index, classifier in enumerate(fitted.classifiers):
        arrays |= {f"{name}{index}": v for name, v in dataclasses.asdict(classifier).items()}
    np.savez(folder / FITTED_FILE, **arrays)


def fit(vectors: Callable[[str], Vectors], calls: Sequence[CallTurn]) -> Fitted:
    plain = labelled("turns")
    opened, stances = _with_openers(plain)
    turns = plain | opened | {call.text: call.kind for call in calls}
    kinds, unseen_kinds = _classifier(vectors, turns)
    others = stances, *map(labelled, ("sentences", "tools", "replies"))
    classifiers = [kinds, *(_classifier(vectors, examples)[0] for examples in others)]
    classifiers.append(_classifier(vectors, labelled("fields"), by_topic=True)[0])
    reader = Reader(vectors, classifiers)
    # The gates must learn from the doubts that a turn would raise if it were not an example.
    order = [kinds.labels.tolist().index(kind) for kind in GATES]
    chances = np.array([unseen_kinds[call.text][order] for call in calls])
    signs = np.array([_signs(reader, call) for call in calls])
    delegated = np.array([call.delegate for call in calls], np.float32)
    # To make up a private or current fact is far worse than to ask for one needlessly.
    costs = 1 + _INVENTION_COST * delegated * [call.kind in ("lookup", "live") for call in calls]
    return Fitted(classifiers, _gates(chances, signs, delegated, costs))


def _with_openers(turns: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """How a turn opens says nothing of its kind, but does say whether it revises an earlier one."""
    openers = itertools.cycle(labelled("openers").items())
    kinds: dict[str, str] = {}
    stances: dict[str, str] = {}
    for text, kind in list(turns.items())[::3]:
        if kind in (*REQUESTS, "knowledge", "story"):
            opener, stance = next(openers)
            kinds[f"{opener} {text}"] = kind
            stances |= {f"{opener} {text}": stance, text: "adds"}
    return kinds, stances | {text: "revises" for text, k in turns.items() if k == "correction"}


def _classifier(
    vectors: Callable[[str], Vectors], examples: Mapping[str, str], by_topic: bool = False
) -> tuple[Classifier, dict[str, Floats]]:
    """Also returns each example's chances, as they would be had it been left out."""
    forms = np.array([each.topic if by_topic else each.form for each in map(vectors, examples)])
    labels, answers = np.unique(list(examples.values()), return_inverse=True)
    targets = np.eye(len(labels), dtype=np.float32)[answers]
    mean, spread = forms.mean(axis=0), forms.std(axis=0) + 1e-3
    points = standardise(forms, mean, spread)
    inverse = np.linalg.inv(kernel(points, points) + _RIDGE * np.eye(len(points), dtype="f"))
    weights = inverse @ targets
    left_out = targets - weights / inverse.diagonal()[:, None]
    sharpness = max(_SHARPNESSES, key=lambda s: np.log(softmax(s * left_out)[targets == 1]).sum())
    unseen = dict(zip(examples, softmax(sharpness * left_out), strict=True))
    return Classifier(by_topic, labels, mean, spread, points, sharpness * weights), unseen


def _signs(reader: Reader, call: CallTurn) -> Floats:
    scene = call.situation().scene()
    readings = {text: reader.read(text) for text in scene.texts}
    return evidence.signs(reader.read(call.text), scene.surroundings(readings))


def _gates(kinds: Floats, signs: Floats, delegated: Floats, costs: Floats) -> Floats:
    """Minimises the mixture's log loss, with a pull back to the first guesses, by Gauss-Newton."""
    prior = np.array([[gate.get(sign, 0) for sign in SIGNS] for gate in GATES.values()], "f")
    free = np.array([[sign in gate and len(gate) > 1 for sign in SIGNS] for gate in GATES.values()])
    gates = prior.copy()
    for _ in range(_GATE_STEPS):
        by_kind = evidence.gate_chances(signs, gates)  # [turns, kinds]
        chance = (kinds * by_kind).sum(axis=1).clip(1e-4, 1 - 1e-4)
        slopes = ((kinds * by_kind * (1 - by_kind))[:, :, None] * signs[:, None])[:, free]
        weighted = slopes.T * costs / (chance * (1 - chance))
        gradient = weighted @ (chance - delegated) + _GATE_PULL * (gates - prior)[free]
        curvature = weighted @ slopes + _GATE_PULL * np.eye(free.sum())
        gates[free] -= _GATE_RATE * np.linalg.solve(curvature, gradient)
    return gates
