"""History as lines of text, which is the form that a summary has too.

A summary is all that a later compaction has of earlier ones, so its lines can be read back.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, cast

from antiphon.api.conversation.memory import Told
from antiphon.api.conversation.phrases import is_sentence_end
from antiphon.inference.link.entries import Context, Role, Seed, Word

type Source = Literal["Caller", "Assistant", "Application", "Summary"]

# A sentence is cut here, since a recogniser may write no punctuation.
_MOST_SENTENCE_CHARS = 240
# An unfinished sentence goes on after a shorter pause, whatever the other speaker said in it.
_PAUSE_MS = 1_500
_SOURCES: dict[str, Source] = {"user": "Caller", "assistant": "Assistant"}
_LINE = re.compile(r'(Caller|Assistant|Application|Summary)(?:, asked "([^"]*)")?: (.*)')


@dataclass(eq=False, slots=True)
class Line:
    """`asked` is the question that a short answer replies to."""

    source: Source
    text: str
    asked: str = ""

    @property
    def is_callers_answer(self) -> bool:
        return bool(self.asked) and self.source == "Caller"

    def __str__(self) -> str:
        asked = f', asked "{self.asked.replace('"', "'")}"' if self.asked else ""
        return f"{self.source}{asked}: {self.text}"


def join(lines: Iterable[Line]) -> str:
    return "\n".join(map(str, lines))


def read_summary(text: str) -> list[Line]:
    matches = filter(None, map(_LINE.fullmatch, text.splitlines()))
    return [Line(cast(Source, found[1]), found[3], found[2] or "") for found in matches]


def read(entries: Iterable[Told]) -> Iterator[Line]:
    """One line for each sentence, as it ends. No text has a line break, so none can forge one."""
    spoken: dict[Role, list[Word]] = {"user": [], "assistant": []}

    def finish(role: Role) -> Iterator[Line]:
        words, spoken[role] = spoken[role], []
        return sentences(_SOURCES[role], " ".join(word.text for word in words))

    for entry in entries:
        for role, words in spoken.items():
            if words and not (
                isinstance(entry, Word) and entry.start_ms - words[-1].end_ms < _PAUSE_MS
            ):
                yield from finish(role)
        match entry:
            case Word():
                spoken[entry.role].append(entry)
                if is_sentence_end(entry.text) or len(spoken[entry.role]) >= _MOST_SENTENCE_CHARS:
                    yield from finish(entry.role)
            case Seed():
                yield from sentences(_SOURCES.get(entry.role, "Application"), entry.text)
            # Commentary lives on in the words that were said of it.
            case Context(kind="thinking"):
                yield from sentences("Application", entry.text)
    for role in spoken:
        yield from finish(role)


def sentences(source: Source, text: str) -> Iterator[Line]:
    for paragraph in text.splitlines():
        sentence = ""
        for word in paragraph.split():
            sentence = f"{sentence} {word[:_MOST_SENTENCE_CHARS]}".lstrip()
            if is_sentence_end(word) or len(sentence) >= _MOST_SENTENCE_CHARS:
                yield Line(source, sentence)
                sentence = ""
        if sentence:
            yield Line(source, sentence)
