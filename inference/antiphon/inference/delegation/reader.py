"""Reads one sentence: what it is about, and what sort of sentence it is."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]
# Text in, and [layers, tokens, width] out.
type Encoder = Callable[[str], Floats]

# The last layer keeps little but the topic. Who asks what of whom is clearest half way up.
_FORM_LAYERS = slice(4, 7)
_KERNEL_WIDTH = 2.0
_CACHED_SENTENCES = 1024
_MOST_CHARS = 400


@dataclass(frozen=True, slots=True)
class Vectors:
    """`topic` and each row of `tokens` have length one, so a product is a similarity."""

    form: Floats
    topic: Floats
    tokens: NDArray[np.float16]


def embed(encoder: Encoder, text: str) -> Vectors:
    # A recogniser's punctuation is a guess, above all in mid-sentence, so none is relied on.
    bare = re.sub(r"[.,!?;]+(\s|$)", " ", text[:_MOST_CHARS])
    states = encoder(bare)
    tokens = _unit(states[-1, 1:-1]).astype(np.float16)
    return Vectors(states[_FORM_LAYERS].mean(axis=(0, 1)), _unit(states[-1].mean(axis=0)), tokens)


def _unit(rows: Floats) -> Floats:
    return np.asarray(rows / np.linalg.norm(rows, axis=-1, keepdims=True))


def kernel(first: Floats, second: Floats) -> Floats:
    """The likeness of each pair of rows, which have length one."""
    return np.asarray(np.exp((first @ second.T - 1) * (2 / _KERNEL_WIDTH)))


def standardise(forms: Floats, mean: Floats, spread: Floats) -> Floats:
    return _unit((forms - mean) / spread)


def softmax(scores: Floats) -> Floats:
    raised = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


@dataclass(frozen=True, slots=True)
class Classifier:
    """Kernel ridge regression, with `weights` scaled so that its scores are log odds."""

    by_topic: bool
    labels: NDArray[np.str_]
    mean: Floats
    spread: Floats
    examples: Floats  # [examples, width]
    weights: Floats  # [examples, labels]

    def __call__(self, vectors: Vectors) -> dict[str, float]:
        vector = vectors.topic if self.by_topic else vectors.form
        likeness = kernel(standardise(vector, self.mean, self.spread), self.examples)
        chances = softmax(likeness @ self.weights)
        return dict(zip(self.labels.tolist(), chances.tolist(), strict=True))


@dataclass(frozen=True, slots=True)
class Reading:
    """`chances` has one entry for each label of the examples' files."""

    vectors: Vectors
    chances: Mapping[str, float]

    def chance(self, *labels: str) -> float:
        return sum(self.chances[label] for label in labels)

    def likeness(self, other: Reading) -> float:
        return float(self.vectors.topic @ other.vectors.topic)

    def coverage(self, other: Reading) -> float:
        """How well each of its words finds a match in `other`, on average."""
        matches = self.vectors.tokens.astype("f") @ other.vectors.tokens.astype("f").T
        return float(matches.max(axis=1).mean()) if matches.size else 0


class Reader:
    """Sessions share one, and mostly share their instructions too, so readings are cached."""

    def __init__(self, vectors: Callable[[str], Vectors], classifiers: list[Classifier]) -> None:
        self._vectors, self._classifiers = vectors, classifiers
        self.read = functools.lru_cache(_CACHED_SENTENCES)(self._read)

    def _read(self, text: str) -> Reading:
        vectors = self._vectors(text)
        chances: dict[str, float] = {}
        for classifier in self._classifiers:
            chances |= classifier(vectors)
        return Reading(vectors, chances)
