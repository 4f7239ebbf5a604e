"""Reads an identifier character by character, so that a listener can check it or write it down."""

import re

from . import lexicon
from .forms import say, spell
from .numbers import digits
from .place import Place
from .tokens import Token

_LABEL = re.compile(
    "number|code|id|pin|zip|postcode|order|confirmation|reference|account|ticket|booking|"
    "reservation|policy|invoice|tracking|serial|claim|ending|extension"
)
# After these, a long number is being read back.
_ECHOES = {"have", "heard", "got", "that's", "said"}
_LINKS = {"is", "was", "in", "with", "as"}
_EMAIL = re.compile(r"<?([\w.+-]++)@([\w-]++\.[\w.-]++)>?")
_SPELLED = re.compile(r"[A-Za-z](?:-[A-Za-z]){2,}")
_CODE = re.compile(r"#?[A-Z\d]++(?:-[A-Z\d]++)*+")
# Letters and digits that take turns, as in no word or measure: K7Q2, but not MP3 or 1080P.
_MIXED = re.compile(r"[A-Z]\d+[A-Z]+\d|\d[A-Z]+\d+[A-Z]|[A-Z]{2}-?\d{3}")
_GROUP = 3


def by_characters(token: Token, place: Place) -> str | None:
    """It looks only at earlier words, so that it holds up no speech."""
    core = token.core
    if email := _EMAIL.fullmatch(core):
        return f"{_characters(email[1])}, at {say(f'https://{email[2]}')}"
    if _SPELLED.fullmatch(core):
        return ", ".join(map(spell, core.split("-")))
    if not _CODE.fullmatch(core) or len(core) < 3 or not any(map(str.isdecimal, core)):
        return None
    if core.replace("-", "").isdecimal() and ("-" in core or core.endswith("00")):
        # Phone numbers and dates have forms of their own, and a round number is an amount.
        return None
    before = [place.behind(steps) for steps in (1, 2)]
    label = before[before[0].core in _LINKS and not before[0].mark]
    word = label.core.lower() if label.mark in ("", ":") else ""
    labelled = _LABEL.fullmatch(word) or (word in _ECHOES and len(core) > 4)
    if labelled or (core[0] == "#" and len(core) > 3) or _MIXED.search(core):
        return _characters(core.replace("-", " ").lstrip("#"))
    return None


def _characters(text: str) -> str:
    """In threes, as people read them, with no character left alone at the end."""
    phrases = []
    for part in re.findall(r"[^\W_]+|\S", text):
        if part in lexicon.ADDRESS_PARTS and not part.isalnum():
            phrases.append(lexicon.ADDRESS_PARTS[part])
            continue
        starts = range(0, max(1, len(part) - 1), _GROUP)
        for start, end in zip(starts, [*starts[1:], len(part)], strict=True):
            phrases.append(" ".join(digits(char) or spell(char) for char in part[start:end]))
    return ", ".join(phrases)
