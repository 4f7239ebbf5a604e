"""Puts dictated items in their usual form, and says whether the caller is in the middle of one."""

from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto

from antiphon.inference.composed.dictation.items import FINDERS, SHAPES, Item
from antiphon.inference.composed.dictation.kinds import is_in_address, is_question, leads_in, named
from antiphon.inference.composed.models.whisper import HeardWord
from antiphon.inference.link.entries import DictationKind as Kind
from antiphon.inference.link.murmurs import plain_words

# This many words after an item may be a part of it that was misheard, or lead to the next.
_MOST_STRAY_WORDS = 2


class Stage(Enum):
    NONE = auto()
    OPEN = auto()  # More is likely to come.
    WHOLE = auto()  # The words end with an item that is complete.


def text_of(words: Sequence[HeardWord]) -> str:
    return " ".join(word.text for word in words)


def kinds_in(text: str, asked: Kind | None, before: str = "") -> list[Kind]:
    """What may be dictated in `text`, which follows `before` in the same turn."""
    kinds = [*filter(None, [asked]), *named(f"{before} {text}")]
    kinds += [kind for kind, shape in SHAPES.items() if shape.search(text)]
    # An address has letters and digits of its own, and so has a code.
    return sorted(set(kinds), key=["email", "date", "code", "phone", "spelling"].index)


def write(
    words: Sequence[HeardWord], asked: Kind | None, before: str = ""
) -> tuple[list[HeardWord], Stage]:
    text = text_of(words)
    kinds = kinds_in(text, asked, before)
    is_answer = asked and (asked != "spelling" or SHAPES["spelling"].search(text))
    if not is_answer and text.endswith("?") and is_question(text):
        # "Can you call me on…" may dictate. "Can you spell NASA?" does not.
        kinds = [kind for kind in kinds if kind not in ("spelling", "date")]
    items: list[Item] = []
    for kind in kinds:
        item = FINDERS[kind](text)
        if item and all(item.end <= other.start or other.end <= item.start for other in items):
            items.append(item)
    items.sort(key=lambda item: item.start)
    written = list(words)
    for item in reversed(items):
        written = _with_item(written, item)
    return written, _stage(text, items, kinds, asked is not None) if kinds else Stage.NONE


def _stage(text: str, items: list[Item], kinds: list[Kind], asked: bool) -> Stage:
    rest = text[items[-1].end :] if items else text
    if items and len(plain_words(rest)) <= (0 if items[-1].whole else _MOST_STRAY_WORDS):
        return Stage.WHOLE if items[-1].whole else Stage.OPEN
    if items and not named(rest):
        return Stage.NONE
    asked &= not items
    begun = "email" in kinds and is_in_address(rest, asked)
    return Stage.OPEN if begun or leads_in(rest, asked) else Stage.NONE


def _with_item(words: list[HeardWord], item: Item) -> list[HeardWord]:
    """The item's words share the time of those that they replace."""
    text = text_of(words)
    first, last = text.count(" ", 0, item.start), text.count(" ", 0, item.end)
    opening, closing = text[: item.start].rpartition(" ")[2], text[item.end :].partition(" ")[0]
    texts, old = f"{opening}{item.written}{closing}".split(), words[first : last + 1]
    logprob = min(word.logprob for word in old)
    starts = [old[index * len(old) // len(texts)].start for index in range(len(texts))]
    new = [
        replace(old[0], text=text, start=start, end=end, logprob=logprob)
        for text, start, end in zip(texts, starts, [*starts[1:], old[-1].end], strict=True)
    ]
    return [*words[:first], *new, *words[last + 1 :]]
