"""Numerals as words."""

import re
from functools import lru_cache

from num2words import num2words

NUMBER = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d++)(?:\.\d++)?|\.\d++)"
_MAX_DIGITS = 15  # Past the trillions, a listener is better served by the digits.
_ROMAN = re.compile(r"(?=.)(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})")
_ROMAN_VALUES = {"I": 1, "V": 5, "X": 10, "L": 50}


@lru_cache(maxsize=4096)
def _name(value: int, form: str = "cardinal") -> str:
    # num2words writes the British "one hundred and one".
    return str(num2words(value, to=form)).replace(",", "").replace(" and ", " ")


def digits(text: str) -> str:
    return " ".join(_name(int(digit)) for digit in text if digit.isdecimal())


def cardinal(text: str) -> str:
    """Reads a match of NUMBER as a quantity, or by digits if it cannot be one."""
    whole, _, decimals = text.replace(",", "").partition(".")
    if len(whole) > _MAX_DIGITS or (len(whole) > 1 and whole[0] == "0"):
        words = digits(whole)
    else:
        words = whole and _name(int(whole))
    return f"{words} point {digits(decimals)}".lstrip() if decimals else words


def ordinal(text: str) -> str:
    whole = text.replace(",", "")
    return _name(int(whole), "ordinal") if len(whole) <= _MAX_DIGITS else digits(whole)


def is_year(text: str) -> bool:
    return len(text) == 4 and text.isdecimal() and 1001 <= int(text) <= 2099


def year(text: str) -> str:
    return _name(int(text), "year").replace("oh-", "oh ") if len(text) > 2 else pair(text)


def pair(text: str) -> str:
    """The two digits that close a time or a year."""
    return f"oh {digits(text[1:])}" if text[0] == "0" else cardinal(text)


def plural(words: str) -> str:
    return words[:-1] + "ies" if words.endswith("y") else words + "s"


def fraction(top: str, bottom: str) -> str:
    if int(bottom) < 2 or int(top) >= int(bottom) or (int(bottom) > 16 and int(bottom) % 10):
        return f"{cardinal(top)} over {cardinal(bottom)}"
    irregular = {2: ("half", "halves"), 4: ("quarter", "quarters")}
    part = ordinal(bottom).removeprefix("one ")
    return f"{cardinal(top)} {irregular.get(int(bottom), (part, part + 's'))[int(top) != 1]}"


def roman(text: str) -> int:
    """The value of a Roman numeral below 90, else 0."""
    if not _ROMAN.fullmatch(text):
        return 0
    values = [_ROMAN_VALUES[letter] for letter in text]
    return sum(-a if a < b else a for a, b in zip(values, [*values[1:], 0], strict=True))
