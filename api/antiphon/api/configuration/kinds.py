"""What a setting's text may be. Each kind returns the text in one spelling, or raises ValueError.

The error says what is wanted, and never repeats the text, which may be a secret in the wrong place.
"""

import json
import math
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from urllib.parse import urlsplit

type Kind = Callable[[str], str]


def nearest(given: str, valid: Iterable[str], cutoff: float = 0) -> str | None:
    return next(iter(get_close_matches(given, list(valid), 1, cutoff)), None)


def items(text: str) -> str:
    """Separated by commas or spaces."""
    return ",".join(text.replace(",", " ").split())


def one_of(*choices: str) -> Kind:
    def choice(text: str) -> str:
        if text.lower() in choices:
            return text.lower()
        near = nearest(text.lower(), choices, 0.6)
        hint = f". Did you mean {near}?" if near else ""
        raise ValueError(f"must be {', '.join(choices[:-1])} or {choices[-1]}{hint}")

    return choice


def whole(low: int, high: int) -> Kind:
    def whole_number(text: str) -> str:
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise ValueError(f"must be a whole number from {low} to {high}")
        return str(int(text))

    return whole_number


def number(text: str) -> str:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("must be a number, such as 2.5")
    return repr(value).removesuffix(".0")


def url(text: str) -> str:
    try:
        parts = urlsplit(text)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return text.rstrip("/")
    except ValueError:
        pass
    raise ValueError("must be a URL, such as http://127.0.0.1:8080/v1")


def database_url(text: str) -> str:
    if not re.match(r"(sqlite|postgres|postgresql)(\+\w+)?://", text):
        raise ValueError("must be a URL, such as postgresql://antiphon:PASSWORD@host/antiphon")
    return text


def json_object(text: str) -> str:
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError("must be a JSON object")
    # Not sorted: the first pattern that fits wins.
    return json.dumps(value)


def json_choices(*choices: str) -> Kind:
    def choice_by_name(text: str) -> str:
        text = json_object(text)
        if not all(one in choices for one in json.loads(text).values()):
            raise ValueError(f"must give each name one of {', '.join(choices)}")
        return text

    return choice_by_name
