"""The forms of the settings for languages and voices. An engine's offer says which exist."""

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


type Languages = Annotated[str | list[str], BeforeValidator(_check_languages)]
type Voices = Annotated[dict[Name, Name], Field(max_length=limits.MAX_LANGUAGES)]
type Pronunciations = Annotated[dict[str, str], BeforeValidator(_check_pronunciations)]
type SpeakingRate = Annotated[
    float, Field(ge=limits.MIN_SPEAKING_RATE, le=limits.MAX_SPEAKING_RATE)
]
