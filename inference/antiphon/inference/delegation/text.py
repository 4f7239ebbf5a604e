"""Cuts prose into sentences and words."""

import re

from antiphon.inference.link.murmurs import plain_words as plain_words

_SENTENCE_BREAK = re.compile(
    r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No)\.)(?<!\bMrs\.)(?<![ap]\.m\.)\s+|\s*\n\s*"
)


def sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_BREAK.split(text.strip()) if part]
