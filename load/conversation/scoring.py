"""Turns what a call recorded into scores. Nothing here reads a clock or a socket."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import jiwer
from whisper_normalizer.english import EnglishTextNormalizer

from load.signals import Span

# The longest silences that belong to a reply: between two words, and at a punctuation mark.
WORD_GAP_MS = 300
PUNCTUATION_GAP_MS = 700
DRAWN_SPEECH_MS = 500
RESTART_WORDS = 5

_normalise = EnglishTextNormalizer(compat="whisper")
_FILLER = re.compile(
    r"(\W*(u+[hm]+|h?m+|mhm|oh|ah|well|so|okay|sure|let me (see|think)|one moment)[,.!…]+)+",
    re.IGNORECASE,
)


class Fragment(NamedTuple):
    """A piece of the assistant's transcript, and when it arrived."""

    at_ms: float
    text: str


def text_of(fragments: Sequence[Fragment]) -> str:
    return "".join(fragment.text for fragment in fragments).strip()


def is_right(answer: str, accepted: str) -> bool:
    plain = re.sub(r"\bone\b", "1", _normalise(answer))
    return re.search(rf"\b({accepted})\b", plain) is not None


def comparable_words(text: str) -> list[str]:
    """Whisper's normal form, with each digit a word, so "8:15" equals "eight fifteen"."""
    plain = re.sub(r"\bone\b", "1", _normalise(text))
    plain = re.sub(r"\b([ap]) m\b", r"\1m", plain)
    return re.findall(r"[a-z']+|[\d$]", plain)


def word_errors(said: str, heard: str) -> tuple[int, int]:
    """The number of errors, and of words said."""
    reference, hypothesis = comparable_words(said), comparable_words(heard)
    if not reference:
        return len(hypothesis), 0
    result = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
    return result.substitutions + result.deletions + result.insertions, len(reference)


def answer_start_ms(
    question_end_ms: float, sounds: Sequence[Span], fragments: Sequence[Fragment]
) -> float | None:
    """When the answer itself began. Neither a filler nor speech over the question counts."""
    starts_ms = [sound.start_ms for sound in sounds if sound.start_ms >= question_end_ms]
    if not starts_ms:
        return None
    if filler := _FILLER.match(text_of(fragments)):
        for count, fragment in enumerate(fragments, 1):
            if len(text_of(fragments[:count])) > filler.end():
                return starts_ms[0] + fragment.at_ms - fragments[0].at_ms
        return None
    return starts_ms[0]


def stop_ms(interruption: Span, sounds: Sequence[Span]) -> float:
    """From the start of an interruption to the end of the last sound that began before its end."""
    ends_ms = [sound.end_ms for sound in sounds if sound.start_ms < interruption.end_ms]
    return max([interruption.start_ms, *ends_ms]) - interruption.start_ms


def break_in_reply(
    watched: Span, sounds: Sequence[Span], fragments: Sequence[Fragment]
) -> str | None:
    """Why a reply did not simply go on while it was watched, or None if it did.

    `sounds` and `fragments` run from the reply's start to the end of `watched`.
    """
    for before, after in itertools.pairwise([*sounds, Span(watched.end_ms, watched.end_ms)]):
        gap = Span(before.end_ms, after.start_ms)
        said = text_of([fragment for fragment in fragments if fragment.at_ms <= gap.start_ms])
        at_mark = said.rstrip("\"')\u201d\u2019").endswith(tuple(".,;:!?"))
        limit_ms = PUNCTUATION_GAP_MS if at_mark else WORD_GAP_MS
        if gap.end_ms > watched.start_ms and gap.length_ms > limit_ms:
            return f"silent for {gap.length_ms:.0f} ms"
    earlier = _words([fragment for fragment in fragments if fragment.at_ms < watched.start_ms])
    later = _words([fragment for fragment in fragments if fragment.at_ms >= watched.start_ms])
    opening = earlier[:RESTART_WORDS]
    if len(opening) > 1 and f" {' '.join(opening)} " in f" {' '.join(later)} ":
        return "started again"
    if any(earlier[-count:] == later[:count] for count in range(2, len(earlier) + 1)):
        return "repeated itself"
    return None


def drawn_speech_ms(turn: Span, pauses: Sequence[Span], sounds: Sequence[Span]) -> list[float]:
    """For each pause, the length of all that the assistant was saying before the next one."""
    edges_ms = [*(pause.start_ms for pause in pauses), turn.end_ms]
    return [
        sum(
            sound.end_ms - max(sound.start_ms, start_ms)
            for sound in sounds
            if sound.start_ms < end_ms and sound.end_ms > start_ms
        )
        for start_ms, end_ms in itertools.pairwise(edges_ms)
    ]


def _words(fragments: Sequence[Fragment]) -> list[str]:
    return re.findall(r"[\w']+", text_of(fragments).lower())
