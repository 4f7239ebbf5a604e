"""The forms of the settings for languages, voices and hints. An engine's offer says which exist."""

import unicodedata
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from antiphon.api.protocol import limits
from antiphon.api.protocol.base import Name, refuse
from antiphon.api.protocol.errors import excerpt


def _check_languages(value: Any) -> Any:
    tags, most = value if isinstance(value, list) else [value], limits.MAX_LANGUAGES
    if not 1 <= len(tags) <= most:
        refuse("invalid_value", f"must list from 1 to {most} languages")
    if not all(isinstance(tag, str) and len(tag) <= limits.MAX_NAME_CHARS for tag in tags):
        refuse("invalid_value", "must be a tag such as es or es-MX, or a list of them")
    return value


def _check_pronunciations(readings: Any) -> Any:
    if not isinstance(readings, dict):
        return readings
    if len(readings) > limits.MAX_PRONUNCIATIONS:
        refuse("invalid_value", f"has more than {limits.MAX_PRONUNCIATIONS} terms")
    most_chars, most_words = limits.MAX_PRONUNCIATION_CHARS, limits.MAX_TERM_WORDS
    for term, reading in readings.items():
        named = f"'{excerpt(term)}'"
        if not isinstance(reading, str):
            refuse("invalid_value", f"must give the reading of {named} as a string")
        if max(len(term), len(reading)) > most_chars:
            refuse(
                "invalid_value", f"takes {most_chars} characters each for {named} and its reading"
            )
        if len(term.split()) > most_words:
            refuse(
                "invalid_value", f"takes terms of up to {most_words} words, and {named} has more"
            )
        if not all(any(map(str.isalnum, text)) for text in (term, reading)):
            refuse("invalid_value", f"needs a letter or a digit in {named} and in its reading")
    return readings


def _check_hints(terms: Any) -> Any:
    if not isinstance(terms, list) or not all(isinstance(term, str) for term in terms):
        refuse("invalid_value", "must be a list of strings, one for each name or term")
    if len(terms) > limits.MAX_HINTS:
        refuse("invalid_value", f"has more than {limits.MAX_HINTS} terms")
    most_chars, most_words = limits.MAX_HINT_CHARS, limits.MAX_TERM_WORDS
    for term in terms:
        named = f"'{excerpt(term)}'"
        if len(term) > most_chars or len(term.split()) > most_words:
            limit = f"{most_words} words and {most_chars} characters"
            refuse("invalid_value", f"takes terms of up to {limit}, and {named} has more")
        if not any(map(str.isalnum, term)):
            refuse("invalid_value", f"needs a letter or a digit in each term, and {named} has none")
        if any(unicodedata.category(char) in ("Cc", "Cs") for char in "".join(term.split())):
            refuse("invalid_value", "takes no control characters")
    return terms


type Hints = Annotated[list[str], BeforeValidator(_check_hints)]
type Languages = Annotated[str | list[str], BeforeValidator(_check_languages)]
type Voices = Annotated[dict[Name, Name], Field(max_length=limits.MAX_LANGUAGES)]
type Pronunciations = Annotated[dict[str, str], BeforeValidator(_check_pronunciations)]
type SpeakingRate = Annotated[
    float, Field(ge=limits.MIN_SPEAKING_RATE, le=limits.MAX_SPEAKING_RATE)
]
