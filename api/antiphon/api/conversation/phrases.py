"""One speaker's words between two pauses, and what they say about the floor."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from antiphon.inference.link.entries import Role, Word
from antiphon.inference.link.murmurs import after_murmurs, begins_murmur, plain_words

_LONGEST_MURMUR_WORDS = 6
_CLOSERS = "\"')]\u201d\u2019\u00bb"
_QUESTION_MARKS, _FULL_STOPS = ("?", "\uff1f", "\u061f"), (".", "!", "\u3002", "\uff01")
_ABBREVIATION = re.compile(r"(Mr|Mrs|Ms|Dr|St|[A-Z])\.|.*\.\.")
# Unlike the engines' pattern for a hum, this one matches no real word, such as "home" or "me".
_SOUND = re.compile(r"[mh]+|u+[mh]+|a+h+|o+h+|hu+h|a?(ha)+h?|erm?|oo+")
# For a recogniser that writes no punctuation: a question's word order, or a farewell.
_BE_OR_DO = "is|are|was|were|do|does|did"
_VERB = f"{_BE_OR_DO}|can|could|will|would|should|shall|may|have|has"
_ASKS = re.compile(
    rf"\b(?:(?:{_VERB}) (?:you|i|we|there)|(?:what|which|when|where|who|why|how) (?:{_BE_OR_DO}))\b"
    r"|\b(?:whats|wheres|hows|anything else)\b"
)
_QUESTION_WORDS = 12
_FAREWELL = re.compile(r"\b(?:bye|goodbye|have a \w+ (?:day|night|evening|weekend))$")
_HESITATION = re.compile(r"(u+h*m*|erm?)\W*")
_DANGLES = re.compile(
    r"a|an|the|my|your|our|their|and|but|or|so|because|if|to|of|in|on|at|from|is|are|i|.*[,-]"
)


@dataclass(eq=False)
class Phrase:
    """`heard_ms` is when its speaker was last known to be speaking: words can come late."""

    role: Role
    start_ms: int
    end_ms: int = 0
    heard_ms: int = 0
    text: str = ""
    words: list[Word] = field(default_factory=list)

    def add(self, word: Word, now_ms: int) -> None:
        self.words.append(word)
        self.text = f"{self.text} {word.text}" if self.text else word.text
        self.end_ms = max(self.end_ms, word.end_ms, self.start_ms)
        self.heard_ms = max(now_ms, self.end_ms)
        vars(self).pop("wording", None)

    @cached_property
    def wording(self) -> Wording:
        if len(self.words) > _LONGEST_MURMUR_WORDS or not (plain := plain_words(self.text)):
            return Wording()
        rest = after_murmurs(plain)
        return Wording(
            is_sound=all(map(_SOUND.fullmatch, plain)),
            is_murmur=not after_murmurs(plain, _SOUND),
            may_be_murmur=not rest,
            may_become_murmur=bool(rest) and begins_murmur(rest),
        )


@dataclass(frozen=True)
class Wording:
    # Such as "mhm".
    is_sound: bool = False
    # That, or such as "makes sense".
    is_murmur: bool = False
    # That, or what a recogniser may make of one, such as "mom".
    may_be_murmur: bool = False
    # Such as "oh, I", before "see" has come.
    may_become_murmur: bool = False


def is_question_mark(word: Word) -> bool:
    return word.text.rstrip(_CLOSERS).endswith(_QUESTION_MARKS)


def ends_sentence(word: Word) -> bool:
    return is_sentence_end(word.text)


def is_sentence_end(written_word: str) -> bool:
    text = written_word.rstrip(_CLOSERS)
    return text.endswith(_QUESTION_MARKS + _FULL_STOPS) and not _ABBREVIATION.fullmatch(text)


def hesitates(word: Word) -> bool:
    """Whether it says that more is coming, as "um" does and "mhm" does not."""
    return bool(_HESITATION.fullmatch(word.text.lower()))


def dangles(word: Word) -> bool:
    """Whether a turn is unlikely to end with it."""
    return hesitates(word) or bool(_DANGLES.fullmatch(word.text.lower()))


def ends_with_question(phrases: list[Phrase]) -> bool:
    last = phrases[-1].words[-1]
    return is_question_mark(last) or bool(_ASKS.search(_bare_ending(phrases)))


def ends_with_farewell(phrases: list[Phrase]) -> bool:
    return bool(_FAREWELL.search(_bare_ending(phrases)))


def _bare_ending(phrases: list[Phrase]) -> str:
    """The last words, unless they are punctuated, which says more than they do."""
    words = [word for one in phrases[-3:] for word in one.words[-_QUESTION_WORDS:]]
    texts = [word.text for word in words[-_QUESTION_WORDS:]]
    is_bare = all(text[-1:].isalnum() and text.islower() for text in texts)
    return " ".join(plain_words(" ".join(texts))) if is_bare else ""
