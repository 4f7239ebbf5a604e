"""Cuts prose into sentences and words."""

import re

from antiphon.inference.link.murmurs import plain_words as plain_words

_SENTENCE_END = re.compile(
    r"([.?!])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St)\.)(?<!\bMrs\.)(?<![ap]\.m\.)\s"
)


def sentences(text: str) -> list[str]:
    return list(filter(None, map(str.strip, _SENTENCE_END.sub(r"\1\n", text).split("\n"))))
