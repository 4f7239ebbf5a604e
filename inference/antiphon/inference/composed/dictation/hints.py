"""Steers recognition toward given names and terms.

A whole list in Whisper's prompt would slow every pass, and leak into other speech. So speech is
first read without it. Only where a doubtful word sounds like a hint is it read again, with those
few hints as the prompt, and that reading counts only if the recogniser then hears one.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz import fuzz, process

from antiphon.inference.composed.models.whisper import Heard, HeardWord

_DOUBTFUL_LOGPROB = -0.55
# Likenesses are out of 100.
_WORTH_TRYING, _MISSPELLED = 55, 82
_MOST_TRIED, _MOST_SPAN_WORDS = 3, 4
# A reading with a hint may be this much less likely than the first, by the token.
_LOGPROB_MARGIN = 0.1
_SPELLINGS = [("ph", "f"), ("^x", "s"), ("x", "ks"), ("c(?=[eiy])", "s"), ("(?<=.)h", "")]
_CLASSES = str.maketrans("bdgcqvzmeiouy", "ptkkkfsnaaaaa")


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text.casefold())))


def _sound(letters: str) -> str:
    """The same for spellings that a recogniser is likely to confuse."""
    for spelling, sound in _SPELLINGS:
        letters = re.sub(spelling, sound, letters)
    return re.sub(r"(.)\1+", r"\1", letters.translate(_CLASSES))


class Hints:
    def __init__(self, terms: Sequence[str]) -> None:
        self._terms = list(dict.fromkeys(" ".join(term.split()) for term in terms))
        self._letters = [_letters(term) for term in self._terms]
        self._sounds = [_sound(letters) for letters in self._letters]

    def worth_trying(self, words: Sequence[HeardWord]) -> list[str]:
        spans = [text for _, _, text in _spans(words, doubtful=True)]
        if not (spans and self._terms):
            return []
        likeness = self._likeness(spans).max(axis=0)
        best = np.argsort(-likeness, kind="stable")[:_MOST_TRIED]
        terms = [self._terms[index] for index in best if likeness[index] >= _WORTH_TRYING]
        # One that was heard already needs no second reading, and nor do its lesser rivals.
        return [] if terms and _has(words, terms[0]) and len(terms) == 1 else terms

    def choose(self, first: Heard, second: Heard, tried: Sequence[str]) -> Heard:
        """`second` was read with the hints `tried`. The next pass starts from `first`'s tokens."""
        words = self._respelled(second.words, tried)
        gained = any(_has(words, term) and not _has(first.words, term) for term in tried)
        # Now and then Whisper takes the prompt for the speech, or skips what the prompt has.
        alike = fuzz.ratio(*(_sound(_letters(_text(w))) for w in (first.words, words)))
        likely = second.mean_logprob > first.mean_logprob - _LOGPROB_MARGIN
        return replace(first, words=words) if gained and likely and alike >= 60 else first

    def _likeness(self, spans: list[str]) -> np.ndarray:
        """[spans, terms]"""
        by_letter = process.cdist(spans, self._letters, scorer=fuzz.ratio)
        by_sound = process.cdist([_sound(span) for span in spans], self._sounds, scorer=fuzz.ratio)
        return np.asarray((by_letter + by_sound) / 2)

    def _respelled(self, heard: Sequence[HeardWord], tried: Sequence[str]) -> list[HeardWord]:
        """Even when prompted, Whisper may get a letter or two of a term wrong."""
        words = list(heard)
        for term in tried:
            exact = [span for span in _spans(words, doubtful=False) if span[2] == _letters(term)]
            if not (spans := exact or list(_spans(words, doubtful=True))):
                continue
            likeness = self._likeness([text for _, _, text in spans])[:, self._terms.index(term)]
            start, end, text = spans[int(likeness.argmax())]
            if exact or (likeness.max() >= _MISSPELLED and text not in self._letters):
                words[start:end] = _in_place_of(words[start:end], term)
        return words


def _text(words: Sequence[HeardWord]) -> str:
    return " ".join(word.text for word in words)


def _spans(words: Sequence[HeardWord], doubtful: bool) -> Iterator[tuple[int, int, str]]:
    for start in range(len(words)):
        for end in range(start + 1, min(start + _MOST_SPAN_WORDS, len(words)) + 1):
            if not doubtful or any(word.logprob < _DOUBTFUL_LOGPROB for word in words[start:end]):
                yield start, end, _letters(re.sub(r"'s\W*$", "", _text(words[start:end])))


def _has(words: Sequence[HeardWord], term: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(term)}(?!\w)", _text(words), re.I) is not None


def _in_place_of(old: Sequence[HeardWord], term: str) -> list[HeardWord]:
    ending = re.search(r"(?:'s)?[.,?!]*$", old[-1].text)
    texts = (term + (ending[0] if ending and not term.endswith(ending[0]) else "")).split()
    edges = np.linspace(old[0].start, old[-1].end, len(texts) + 1).astype(int).tolist()
    logprob = min(word.logprob for word in old)
    return [HeardWord(text, edges[i], edges[i + 1], logprob) for i, text in enumerate(texts)]
