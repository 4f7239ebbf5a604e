"""Turns commentary that answers a task into words for the caller.

Applications write it for a model to paraphrase: "Tell the user that their order 4417 has shipped."
A small model would change names and numbers, so the wording is turned round by rule instead. Only a
bare directive, with nothing in it to get wrong, is left for a model to follow.
"""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from antiphon.inference.delegation.text import sentences

_CALLER = r"the (?:user|caller|customer)"
_WHOM = rf"(?:{_CALLER}|them)"
_LEAD = r"(?:(?:please|now|then|and|also|just|briefly|politely),? )*"
_LABEL = re.compile(r"(?:(?:tool|task|backend|final) )?(?:result|answer|output): *", re.I)
_TELLS = re.compile(
    rf"{_LEAD}(?:(?:tell|inform|remind|notify|(?:say|explain|confirm|mention|report) to) {_WHOM}"
    rf"|let {_WHOM} know|(?:say|explain|confirm|mention)(?= that |:))(?: that\b|:|,)? *",
    re.I,
)
_ASKS = re.compile(rf"{_LEAD}ask (?:{_WHOM} |(?=if |whether ))", re.I)
_FORBIDS = re.compile(
    r"(?:do not|don't|never) (?:mention|say|tell|reveal|read|repeat|invent|make up|guess)\b", re.I
)
_DIRECTS = re.compile(
    rf"{_LEAD}(?:apologi[sz]e\b|offer to |(?:thank|greet|offer|reassure) {_WHOM})", re.I
)
_JOINED = re.compile(rf"(?:[,;]|,? and| then)+ (?=(?:ask|tell|let) (?:{_WHOM}|if|whether)\b)", re.I)
# Frameworks report their own faults in terms that mean nothing to a caller.
_CANNOT_DELEGATE = re.compile(r"(?=.*\bdelegated work\b).*\b(?:no|not|without)\b", re.I)
_FACT = re.compile(r"\d|(?<=\s)(?!I\b)[A-Z]")
_ABOUT_CALLER = re.compile(
    rf"\b{_CALLER}(?:(['\u2019]s)|\b(?! (?:service|support|care|id)\b))", re.I
)
_AGREEMENT = {"is": "are", "was": "were", "has": "have", "does": "do", "owes": "owe"}
_AGREEMENT |= {f"{verb}s": verb for verb in ("need", "want", "get", "hold")}
_AFTER_YOU = re.compile(rf"\b([Yy]ou) ({'|'.join(_AGREEMENT)})\b")
_SECOND_PERSON = {"they": "you", "them": "you", "their": "your", "theirs": "yours"}
_FIRST_PERSON = {"you are": "I am", "you were": "I was", "you're": "I'm", "you": "I", "your": "my"}
_PRONOUN = re.compile(rf"\b({'|'.join(_FIRST_PERSON | _SECOND_PERSON)})\b")


class Voiced(NamedTuple):
    """`words` are for the caller, and `directive` for a model to follow afterwards."""

    words: str
    directive: str


def voice(commentary: str) -> Voiced:
    text = commentary.strip()
    if label := _LABEL.match(text):
        text = text[label.end() :]
    if text.startswith(("{", "[")):
        try:
            # Numbers stay as they were written: 42.50 is not 42.5.
            data = json.loads(text, parse_float=str, parse_int=str)
            return Voiced(" ".join(_fields(data, "")), "")
        except ValueError, RecursionError:
            pass
    words, directives = [], []
    for part in (part for sentence in sentences(text) for part in _JOINED.split(sentence)):
        if _FORBIDS.match(part):
            continue
        if _CANNOT_DELEGATE.match(part) and not _FACT.search(part):
            words.append("Sorry, I can't help with that right now.")
        elif tells := _TELLS.match(part):
            words.append(_sentence(_told(part[tells.end() :])))
        elif (asks := _ASKS.match(part)) and _FACT.search(part):
            words.append(_sentence(_asked(_reported(part[asks.end() :]))))
        elif (asks or _DIRECTS.match(part)) and not _FACT.search(part):
            directives.append(part)
        else:
            words.append(_sentence(_to_caller(part)))
    return Voiced(" ".join(filter(None, words)), " ".join(directives))


def _fields(data: object, name: str) -> Iterator[str]:
    match data:
        case dict():
            for key, value in data.items():
                yield from _fields(value, re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", key).lower())
        case list():
            for value in data:
                yield from _fields(value, name)
        case None:
            pass
        case _:
            value = ("yes" if data else "no") if isinstance(data, bool) else data
            yield _sentence(f"{name}: {value}" if name else str(value))


def _told(rest: str) -> str:
    if rest.startswith(('"', "\u201c")):
        return rest.strip('"\u201c\u201d')
    return re.sub(r"^to ", "please ", _reported(rest))


def _asked(rest: str) -> str:
    if rest.startswith("to "):
        return f"please {rest.removeprefix('to ')}"
    return f"could you tell me {rest.removeprefix('for ').rstrip('.?')}?"


def _reported(rest: str) -> str:
    """In what we are told to pass on, "they" are the caller. Then "you" can only be ourselves."""
    speaks_to_us = not re.search(r"\byour\b", rest, re.I)
    swaps = _SECOND_PERSON | (_FIRST_PERSON if speaks_to_us else {})
    return _to_caller(_PRONOUN.sub(lambda word: swaps.get(word[0], word[0]), rest))


def _to_caller(text: str) -> str:
    text, changes = _ABOUT_CALLER.subn(lambda name: "your" if name[1] else "you", text)
    return _AFTER_YOU.sub(lambda m: f"{m[1]} {_AGREEMENT[m[2]]}", text) if changes else text


def _sentence(text: str) -> str:
    if not (text := text.strip()):
        return ""
    # "iPhone" and "eBay" keep their spelling.
    first = text[0].upper() if text.split()[0].islower() else text[0]
    return first + text[1:] + "." * text[-1].isalnum()
