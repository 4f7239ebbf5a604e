"""What the caller's words say about the floor: a listener's murmur, or a turn and how finished."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from antiphon.inference.composed.models.whisper import Heard

# "unclear" is too little of the utterance to tell; "nothing" is noise or our own voice.
type Verdict = Literal["unclear", "nothing", "murmur", "words"]

_MURMURS = """
    yeah, yes, yep, yup, ya, yah, yea, ok, okay, kay, right, alright, all right, sure, true, good,
    great, nice, cool, fine, wow, oh, really, exactly, indeed, totally, absolutely, definitely,
    certainly, correct, perfect, interesting, amazing, awesome, lovely, gotcha, understood, agreed,
    i see, i know, i get it, i understand, i agree, got it, go on, keep going, of course, for sure,
    makes sense, make sense, that makes sense, it makes sense, sounds good, that sounds good,
    fair enough, very good, very nice, very interesting, how interesting, good to know, thats right,
    thats true, thats good, thats great, thats nice, thats cool, thats interesting
"""
_PHRASES = [tuple(phrase.split()) for phrase in _MURMURS.split(",")]
_FIRST_WORDS = {phrase[0] for phrase in _PHRASES}
# The recogniser spells hums and laughs in many ways: mhm, mm-hmm, uh-huh, aha, ooh, haha.
_HUM = re.compile(r"[mh]+|[aueo]+[hm]+|u?h[ua]h?|[au]h+h?[ua]+h?|(ha)+|(he){2,}|erm?|oo+")
_NO_SPEECH, _UNSURE_LOGPROB = 0.6, -0.8
_MURMUR_OPENING, _SURELY_WORDS = 0.35, 0.1
_GUESSED_WORD_LOGPROB = -1.0


def plain_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"['\u2019]", "", text.lower()))


def judge(heard: Heard, paused: bool, just_said: Sequence[str]) -> Verdict:
    """Reads one pass. Unless the caller has `paused`, it ends in mid-word and proves less."""
    words = plain_words(" ".join(word.text for word in heard.words))
    noise = heard.no_speech > _NO_SPEECH and heard.mean_logprob < _UNSURE_LOGPROB
    if not words or noise or _is_within(words, plain_words(" ".join(just_said))):
        return "nothing" if paused else "unclear"
    rest = _after_murmurs(words)
    if not rest:
        return "murmur"
    opens_murmur = sum(chance for text, chance in heard.openings if _may_open_murmur(text))
    if paused:
        return "murmur" if len(words) == 1 and opens_murmur > _MURMUR_OPENING else "words"
    # The last word may be the start of any other.
    if any(phrase[: len(rest) - 1] == rest[:-1] for phrase in _PHRASES):
        return "words" if opens_murmur < _SURELY_WORDS else "unclear"
    return "words"


def _after_murmurs(words: Sequence[str]) -> tuple[str, ...]:
    rest = tuple(word for word in words if not _HUM.fullmatch(word))
    while length := max((len(p) for p in _PHRASES if rest[: len(p)] == p), default=0):
        rest = rest[length:]
    return rest


def _may_open_murmur(token: str) -> bool:
    first = "".join(plain_words(token))
    return not first or first in _FIRST_WORDS or bool(_HUM.fullmatch(first))


def _is_within(words: list[str], said: list[str]) -> bool:
    return f" {' '.join(words)} " in f" {' '.join(said)} "


@dataclass(frozen=True, slots=True)
class Ending:
    """How a turn ends, so far, as the language model reads it.

    `sentence` is the chance that a sentence ends after the last word, and `turn` the chance that
    the speaker then stops. `closing` is the turn's last token, with the recogniser's punctuation.
    """

    sentence: float
    turn: float
    closing: str


def patience_ms(ending: Ending) -> int:
    """How long a silence must last to count as the end of this turn."""
    question = "?" in ending.closing
    if ending.sentence > 0.02:
        return 160 if question or ending.turn > 0.9 else 560
    if ending.sentence > 0.001:
        return 560 if question else 700
    return 1100
