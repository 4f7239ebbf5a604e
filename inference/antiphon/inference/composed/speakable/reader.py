"""Reads tokens in order, and stops at the first whose reading is still open."""

import re
from dataclasses import replace
from functools import lru_cache

from antiphon.inference.link.languages import code_of, region_of

from . import spanish
from .context import Reading, rules_for
from .forms import say
from .identifiers import by_characters
from .place import Place, Undecided
from .pronunciations import Pronunciations
from .tokens import Break, SpokenWord, Token, tokenize

_STRENGTH: tuple[Break, ...] = ("", "clause", "sentence")
_SAYABLE = re.compile(r"[^\W_]|[%€$£&+=]")


def speakable(
    text: str,
    *,
    final: bool,
    language: str = "en",
    own: Pronunciations | None = None,
    spells: bool = False,
) -> list[SpokenWord]:
    """The words of `text`, or unless it is `final`, those that no continuation can change.

    Results for growing text are prefixes of each other. The one exception: the last word of a
    final text ends a sentence, even if it was released earlier without doing so. With `spells`,
    identifiers are read character by character.
    """
    tokens, unfinished = tokenize(text, final=final)
    place = Place(tokens, unfinished, final)
    words: list[SpokenWord] = []
    owed: Break = ""
    term: list[str] = []
    for place.index, token in enumerate(tokens):
        try:
            term = term or (own.at(token, place) if own else [])
            reading = None if term else _read(token, place, language, spells)
        except Undecided:
            break
        spoken, token = (reading.words, reading.token) if reading else (None, token)
        if term:
            spoken = _alone(term.pop(0), language)
        if term:
            # Only its last word can end a clause.
            word: SpokenWord | None = SpokenWord(token.written, spoken or "", "")
        else:
            word = _word(spoken, token.core, token.written, token.mark, token.ends_line)
        if word is None:
            owed = max(owed, _silent_break(token), key=_STRENGTH.index)
            continue
        if owed := owed or token.opens:
            if words and _STRENGTH.index(owed) > _STRENGTH.index(words[-1].ends):
                word = replace(word, break_before=owed)
            owed = ""
        words.append(word)
    if final and words:
        words[-1] = replace(words[-1], ends="sentence")
    return words


def _read(token: Token, place: Place, language: str, spells: bool) -> Reading | None:
    """None leaves an English token to be read from its own shape."""
    match code_of(language):
        case "en" if spells and (words := by_characters(token, place)):
            return Reading(words, token)
        case "en":
            return next(filter(None, (rule(token, place) for rule in rules_for(token.core))), None)
        case "es":
            return spanish.read(token, place, region_of(language))
        case _:
            # The phonemiser has rules of its own for numbers, in each language.
            return Reading(token.core if _SAYABLE.search(token.core) else "", token)


@lru_cache(maxsize=1024)
def _alone(text: str, language: str) -> str:
    return " ".join(word.spoken for word in speakable(text, final=True, language=language))


@lru_cache(maxsize=4096)
def _word(
    spoken: str | None, core: str, written: str, mark: str, ends_line: bool
) -> SpokenWord | None:
    spoken = say(core) if spoken is None else spoken
    if not spoken:
        return None
    mark = mark or "." * ends_line
    return SpokenWord(written, spoken + mark, _break_after(mark, ends_line))


def _break_after(mark: str, ends_line: bool) -> Break:
    if ends_line or mark in (".", "?", "!"):
        return "sentence"
    return "clause" if mark else ""


def _silent_break(token: Token) -> Break:
    """A dash, bullet or other sign that is not spoken still parts its neighbours."""
    return _break_after(token.mark, token.ends_line) or ("clause" if token.core else token.opens)
