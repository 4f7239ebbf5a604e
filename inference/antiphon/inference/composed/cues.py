"""What the caller's words say about the floor: a listener's murmur, or a turn and how finished."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from antiphon.inference.composed.models.whisper import Heard
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.murmurs import HUM, PHRASES, after_murmurs, begins_murmur

# "unclear" is too little of the utterance to tell, and "nothing" is noise or our own voice.
# A "mumble" is a word or two, heard so poorly that it may well have been a murmur.
type Verdict = Literal["unclear", "nothing", "murmur", "mumble", "words"]

_FIRST_WORDS = {phrase[0] for phrase in PHRASES}
# One of these takes the floor by itself. Any other word or two must be heard clearly to do so.
_CLAIMS = re.compile(
    "stop|wait|no|nope|not|hold|hang|sorry|pardon|excuse|hey|hello|what|why|how|when|where|who|"
    "which|but|actually|wrong|enough|quiet|please|cancel|repeat|again|"
    "espera|espere|para|pare|alto|basta|oye|oiga|hola|perdón|perdone|disculpe|qué|cómo|pero"
)
# A turn of only these words asks for silence, or for time to go on.
_HALT = re.compile(
    r"((no |please |okay |oh )*(stop|wait|hold on|hang on|be quiet|esper[ae]|par[ae]|basta)"
    r"( please| por favor)? ?)+"
)
_CLEAR_LOGPROB = -0.45
_NO_SPEECH, _UNSURE_LOGPROB = 0.6, -0.8
_MURMUR_OPENING = 0.25
_UNFINISHED, _FINISHED, _LAST_SENTENCE = 0.0005, 0.02, 0.9


def judge(heard: Heard, paused: bool, just_said: Sequence[str]) -> Verdict:
    """Reads one pass. Unless the caller has `paused`, it ends in mid-word and proves less."""
    words = plain_words(" ".join(word.text for word in heard.words))
    if not words or _is_within(words, plain_words(" ".join(just_said))):
        return "nothing" if paused else "unclear"
    if heard.no_speech > _NO_SPEECH and heard.mean_logprob < _UNSURE_LOGPROB:
        return "nothing" if paused else "unclear"
    if not (rest := after_murmurs(words)):
        return "murmur"
    if any(map(_CLAIMS.fullmatch, rest)):
        return "words"
    if len(rest) > 2:
        # Half a word is often taken for another: "that makes it", for "that makes sense".
        return "unclear" if not paused and begins_murmur(rest[:-1]) else "words"
    if paused:
        clear = heard.mean_logprob > _CLEAR_LOGPROB and not begins_murmur(rest)
        return "words" if clear else "mumble"
    opens_murmur = sum(chance for text, chance in heard.openings if _may_open_murmur(text))
    begun = any(" ".join(phrase).startswith(" ".join(rest)) for phrase in PHRASES)
    if begun or (opens_murmur > _MURMUR_OPENING and len(words) <= 2):
        return "unclear"
    return "words"


def _may_open_murmur(token: str) -> bool:
    first = "".join(plain_words(token))
    return not first or first in _FIRST_WORDS or bool(HUM.fullmatch(first))


def _is_within(words: list[str], said: list[str]) -> bool:
    return f" {' '.join(words)} " in f" {' '.join(said)} "


@dataclass(frozen=True, slots=True)
class Ending:
    """How a turn ends, so far, as the language model reads it.

    `sentence` is the chance that a sentence ends after the last word, and `turn` the chance that
    the speaker then stops. `text` is the turn, with the recogniser's punctuation.
    """

    sentence: float
    turn: float
    text: str

    @classmethod
    def by_punctuation(cls, text: str, trusted: bool = False) -> Ending:
        """For when the language model has no reading. Unless `trusted`, it is a cautious one."""
        return cls(_FINISHED if trusted else _UNFINISHED, 0, text)


def is_halt(text: str) -> bool:
    return len(words := plain_words(text)) <= 6 and bool(_HALT.fullmatch(" ".join(words)))


def patience_ms(ending: Ending) -> int:
    """How long a silence must last to count as the end of this turn."""
    if is_halt(ending.text):
        return 2500
    question = ending.text.endswith("?")
    trails_off = ending.text.endswith(("..", "-", ","))
    if trails_off or ending.sentence < _UNFINISHED:
        return 1100
    if ending.sentence < _FINISHED or not ending.text.endswith((".", "?", "!")):
        return 560 if question else 760
    return 160 if question or ending.turn > _LAST_SENTENCE else 560
