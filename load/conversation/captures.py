"""Whether a transcript holds what was dictated, however it is formatted.

It shares no code with the engine, and forgives all that a reader could put right: "for" for 4,
"are" for R, numbers in words, and punctuation at each pause.
"""

import calendar
import re
from datetime import datetime

from num2words import num2words

_NUMBERS = {
    num2words(value, to=form): value
    for value in [*range(20), *range(20, 100, 10)]
    for form in ("cardinal", "ordinal")
}
_LIKE_DIGITS = {"oh": 0, "o": 0, "won": 1, "to": 2, "too": 2, "for": 4, "ate": 8}
_LIKE_LETTERS = {
    "ay": "a", "eh": "a", "be": "b", "bee": "b", "see": "c", "sea": "c", "dee": "d", "gee": "g",
    "eye": "i", "jay": "j", "kay": "k", "el": "l", "em": "m", "en": "n", "oh": "o", "pee": "p",
    "queue": "q", "are": "r", "tea": "t", "tee": "t", "you": "u", "ex": "x", "why": "y", "zed": "z",
    "zee": "z",
}  # fmt: skip
_SIGNS = {"at": "@", "dot": ".", "underscore": "_"}


def is_captured(kind: str, value: str, heard: str) -> bool:
    text = heard.lower()
    if kind == "phone":
        return "".join(_numerals(text, _NUMBERS | _LIKE_DIGITS)) == value.replace("-", "")
    if kind == "date":
        return _is_date(datetime.strptime(value, "%B %d, %Y"), text)
    return _ends_with(value.lower(), text)


def _in_numerals(words: list[str], numbers: dict[str, int]) -> list[str]:
    result: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        value = numbers.get(word)
        if value is not None and 0 < value < 10 and numbers.get(before, 0) >= 20:
            result[-1] = str(numbers[before] + value)
        else:
            result.append(word if value is None else str(value))
    return result


def _numerals(text: str, numbers: dict[str, int]) -> list[str]:
    return [w for w in _in_numerals(re.findall(r"[a-z]+|\d+", text), numbers) if w.isdecimal()]


def _is_date(date: datetime, text: str) -> bool:
    text = re.sub(r"two thousand\W+(and )?(?=\w)", "200 ", text).replace("two thousand", "2000")
    digits = "".join(_numerals(text, _NUMBERS))
    if calendar.month_name[date.month].lower() in text:
        return digits.lstrip("0") == f"{date.day}{date.year}"
    return bool(re.fullmatch(f"0?{date.month}0?{date.day}{date.year}", digits))


def _ends_with(value: str, text: str) -> bool:
    """Whether the last words spell it, with no stray letter before them."""
    # A full stop before a space, or between single letters, is only punctuation.
    text = re.sub(r"\.+(?=\s|$)|(?<=\b[a-z])\.(?=[a-z]\b)", " ", text)
    words = _in_numerals(re.findall(r"[a-z']+|\d+|[@._]", text), _NUMBERS)
    for word in reversed(words):
        if not value:
            return len(word) > 1
        readings = word, _SIGNS.get(word), _LIKE_LETTERS.get(word), str(_LIKE_DIGITS.get(word))
        if not (fit := next((r for r in readings if r and value.endswith(r)), None)):
            return False
        value = value.removesuffix(fit)
    return not value


def has_term(term: str, heard: str) -> bool:
    """Case, spaces and punctuation aside."""
    letters = r"\W*".join(re.findall(r"\w", term))
    return re.search(rf"\b{letters}\b", heard, re.IGNORECASE) is not None
