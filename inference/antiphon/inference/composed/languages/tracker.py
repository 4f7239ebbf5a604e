"""Follows the language that the caller speaks, among those that the session allows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from antiphon.inference.composed.models.runtime import Steps
from antiphon.inference.composed.models.whisper import Heard
from antiphon.inference.delegation.wording import language_of

# Whisper leans toward English by about this much, in logits.
_ENGLISH_HANDICAP = 2.5
# What the call's language is given against the others, by the length of the speech. "No", "okay"
# or a name sounds the same in most, and must not change it.
_VOICED_MS, _LOYALTY = (400, 1100), (4.0, 0.7)
# Before the first turn, the call's language is only a guess.
_MOST_LOYALTY_AT_FIRST = 2.0
# A lead of fewer logits is checked by reading the words in both languages. Their mean log
# probability then counts this many times.
_DOUBTFUL_LEAD, _WORDS_WEIGHT = 2.5, 6.0
_LOOP_LOGPROB = -2.0

# Reads one window, given what to add to each language's logit.
type Transcribe = Callable[[Mapping[str, float]], Steps[Heard]]


class Tracker:
    """`language` is that of the open utterance, or with none, that of the last turn."""

    def __init__(self, allowed: Sequence[str] = ("en",)) -> None:
        self.allowed = tuple(allowed)
        self.language = self.settled = allowed[0]
        self._proven = False

    def allow(self, allowed: Sequence[str]) -> None:
        """The call stays in its language if that is still allowed, and else moves to the first."""
        self.allowed = tuple(allowed)
        if not self._proven or self.settled not in allowed:
            self.settled = allowed[0]
        self.language = self.settled

    @property
    def detected(self) -> str:
        """The language of the last turn, if it had to be told from others."""
        return self.settled if self._proven and len(self.allowed) > 1 else ""

    def odds(self, voiced_ms: int) -> dict[str, float]:
        """What the recogniser is to add to each language's logit. The likeliest comes first."""
        loyalty = float(np.interp(voiced_ms, _VOICED_MS, _LOYALTY))
        if not self._proven:
            loyalty = min(loyalty, _MOST_LOYALTY_AT_FIRST)
        return {
            code: loyalty * (code == self.settled) - _ENGLISH_HANDICAP * (code == "en")
            for code in (self.language, *self.allowed)
        }

    def listen(self, transcribe: Transcribe, voiced_ms: int, paused: bool) -> Steps[Heard]:
        """One pass. In a pause, where a turn may end, a close call gets a second."""
        odds = self.odds(voiced_ms)
        return _weighed(transcribe, odds) if paused and len(odds) > 1 else transcribe(odds)

    def read(self, heard: Heard) -> None:
        if len(self.allowed) > 1 and heard.language in self.allowed:
            # Told the wrong language, Whisper often writes the right one all the same.
            text = " ".join(word.text for word in heard.words)
            self.language = language_of(text, self.allowed, heard.language)

    def settle(self, language: str | None = None) -> None:
        """The utterance was a turn, or another instance heard one in `language`."""
        if (language := language or self.language) in self.allowed:
            self.language = self.settled = language
            self._proven = True

    def forget(self) -> None:
        """The utterance is over. Unless it was a turn, it changes nothing."""
        self.language = self.settled


def _weighed(transcribe: Transcribe, odds: Mapping[str, float]) -> Steps[Heard]:
    first = yield from transcribe(odds)
    scores = {code: odds[code] + first.language_logits[code] for code in odds}
    rival = max(scores.keys() - {first.language}, key=scores.__getitem__)
    if (lead := scores[first.language] - scores[rival]) >= _DOUBTFUL_LEAD:
        return first
    second = yield from transcribe({rival: 0.0})
    return second if _WORDS_WEIGHT * (_merit(second) - _merit(first)) > lead else first


def _merit(heard: Heard) -> float:
    """In the wrong language the decoder may loop or write nothing, and be very sure of that."""
    words = [word.text.lower() for word in heard.words]
    return heard.mean_logprob if 2 * len(set(words)) > len(words) else _LOOP_LOGPROB
