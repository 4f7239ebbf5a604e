"""The languages that an engine may offer, and the tags that name them."""

import re
from collections.abc import Iterable

NAMES = {
    "en": "English",
    "es": "Spanish",
    "de": "German",
    "fr": "French",
    "it": "Italian",
    "pt": "Portuguese",
}
_TAG = re.compile(
    r"([a-z]{2,3})(?:[-_][a-z]{4})?(?:[-_]([a-z]{2}|[0-9]{3}))?", re.IGNORECASE | re.ASCII
)


def normal_tag(text: str) -> str | None:
    """`ES` as `es`, and `es_mx` as `es-MX`. None unless it has the form of a language tag."""
    if not (match := _TAG.fullmatch(text.strip())):
        return None
    return match[1].lower() + (f"-{match[2].upper()}" if match[2] else "")


def normal_tags(given: str | Iterable[str]) -> tuple[str, ...]:
    """Of one tag or several. What is no tag stays as it is, to be refused by name."""
    return tuple(
        normal_tag(text) or text for text in ([given] if isinstance(given, str) else given)
    )


def code_of(tag: str) -> str:
    return tag.partition("-")[0]


def region_of(tag: str) -> str:
    return tag.partition("-")[2]
