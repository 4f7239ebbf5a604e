"""Settles the close calls in a spelled name, such as B or D, by which letters go together."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase

import numpy as np

from antiphon.inference.composed.models.runtime import Floats
from antiphon.inference.composed.models.whisper import HeardWord, Whisper

_START = len(ascii_uppercase)
# A name is spelled because it is odd, so the sound counts for more than the habit.
_HABIT_WEIGHT = 0.7
# A letter that is this much less likely than the one heard, in nats, is never put in its place.
_CLOSE_CALL = 3.0
# How many sightings of two letters it takes before what follows them counts as known.
_SMOOTHING = 20


@functools.cache
def habits(whisper: Whisper) -> Floats:
    """The log probability of each letter after each two, in the words that the recogniser knows."""
    counts = np.zeros((_START + 1, _START + 1, _START), np.float32)
    text = "[[" + "[[".join(whisper.known_words()).upper()  # "[" comes after "Z".
    codes = np.frombuffer(text.encode(), np.uint8) - ord("A")
    triples = np.lib.stride_tricks.sliding_window_view(codes, 3)
    np.add.at(counts, tuple(triples[triples[:, 2] < _START].T), 1)
    pairs = counts.sum(axis=0) + _SMOOTHING / _START
    counts += _SMOOTHING * pairs / pairs.sum(axis=1, keepdims=True)
    return np.asarray(np.log(counts / counts.sum(axis=2, keepdims=True)), np.float32)


def likeliest(words: Sequence[HeardWord], habit: Floats) -> list[HeardWord]:
    """`words` with the likeliest choice for each letter that stands alone in them."""
    places: list[tuple[int, int]] = []
    paths: dict[tuple[int, int], tuple[float, str]] = {(_START, _START): (0.0, "")}
    for index, word in enumerate(words):
        if re.search("[a-z]", word.text):
            paths = {(_START, _START): max(paths.values())}
            continue
        for letter in re.finditer("[A-Z]", word.text):
            places.append((index, letter.start()))
            heard = ascii_uppercase.index(letter[0])
            choices = {heard: 0.0}
            if (logprobs := word.letters.get(letter.start())) is not None:
                close = np.flatnonzero(logprobs > logprobs[heard] - _CLOSE_CALL).tolist()
                choices = {code: float(logprobs[code]) for code in close}
            paths = _extended(paths, choices, habit)
    texts = [list(word.text) for word in words]
    for (index, offset), chosen in zip(places, max(paths.values())[1], strict=True):
        texts[index][offset] = chosen
    return [replace(word, text="".join(text)) for word, text in zip(words, texts, strict=True)]


def _extended(
    paths: dict[tuple[int, int], tuple[float, str]], choices: dict[int, float], habit: Floats
) -> dict[tuple[int, int], tuple[float, str]]:
    """One step of Viterbi's search. Paths go by their last two letters."""
    best: dict[tuple[int, int], tuple[float, str]] = {}
    for (first, second), (score, letters) in paths.items():
        for code, logprob in choices.items():
            gain = logprob + _HABIT_WEIGHT * float(habit[first, second, code])
            path = score + gain, letters + ascii_uppercase[code]
            best[second, code] = max(path, best.get((second, code), path))
    return best
