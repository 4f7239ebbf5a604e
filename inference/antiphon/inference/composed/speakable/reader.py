"""Reads tokens in order, and stops at the first whose reading is still open."""

from dataclasses import replace
from functools import lru_cache

from .context import rules_for
from .forms import say
from .place import Place, Undecided
from .tokens import Break, SpokenWord, Token, tokenize

_STRENGTH: tuple[Break, ...] = ("", "clause", "sentence")


def speakable(text: str, *, final: bool) -> list[SpokenWord]:
    """The words of `text`, or unless it is `final`, those that no continuation can change.

    Results for growing text are prefixes of each other. The one exception: the last word of a
    final text ends a sentence, even if it was released earlier without doing so.
    """
    tokens, unfinished = tokenize(text, final=final)
    place = Place(tokens, unfinished, final)
    words: list[SpokenWord] = []
    owed: Break = ""
    for place.index, token in enumerate(tokens):
        spoken = None
        try:
            for rule in rules_for(token.core):
                if reading := rule(token, place):
                    spoken, token = reading.words, reading.token
                    break
        except Undecided:
            break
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
