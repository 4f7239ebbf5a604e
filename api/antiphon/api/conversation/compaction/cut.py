"""Where the history is cut: what a summary is to stand for, and what stays as it is."""

from collections.abc import Sequence
from typing import NamedTuple

from antiphon.api.conversation.memory import Memory, Told, is_brief
from antiphon.api.conversation.phrases import ends_sentence, is_question_mark
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word

# Shares of the context. Together they leave a good part of it below the next compaction.
_RECENT_SHARE, _LAST_TURN_SHARE = 0.1, 0.2
_SUMMARY_SHARE, _BRIEFS_SHARE, _BOTH_SHARE = 0.38, 0.2, 0.46
# Less than this is not worth a handoff.
_LEAST_SHARE = 0.1
_MOST_QUESTION_WORDS = 24


class Cut(NamedTuple):
    """The last `kept` entries stay, and so do the first `pinned` developer messages."""

    older: list[Told]
    kept: int
    pinned: int
    room: int


def cut(memory: Memory, context: int) -> Cut | None:
    entries, sizes = memory.history()
    start = _recent_start(entries, sizes, context)
    # Another instance hears these again, and must know that they have been reported.
    if (index := memory.bookmark.index) is not None:
        for at in range(start - 1, -1, -1):
            if not isinstance(word := entries[at], Word) or word.end_ms < index * FRAME_MS:
                break
            start = at
    older, pinned, pinned_size, full = entries[:start], 0, 0, False
    for at in [at for at, entry in enumerate(older) if is_brief(entry)]:
        if not (full := full or pinned_size + sizes[at] > _BRIEFS_SHARE * context):
            del older[at - pinned]
            pinned, pinned_size = pinned + 1, pinned_size + sizes[at]
    room = int(min(_SUMMARY_SHARE * context, _BOTH_SHARE * context - pinned_size))
    # After a move to a smaller context, the summary itself may be what is too long.
    surplus = memory.size - sum(sizes[start:]) - pinned_size - room
    if max(surplus, sum(sizes[:start]) - pinned_size) < _LEAST_SHARE * context:
        return None
    return Cut(older, len(entries) - start, pinned, room)


def _recent_start(entries: Sequence[Told], sizes: Sequence[int], context: int) -> int:
    """At a turn of the caller's if one is near enough, or else at a sentence."""
    turn = sentence = None
    start, size = len(entries), 0
    for at in range(len(entries) - 1, 0, -1):
        size += sizes[at]
        if size > (_LAST_TURN_SHARE if turn is None else _RECENT_SHARE) * context:
            break
        start, before = at, entries[at - 1]
        if not isinstance(before, Word) or ends_sentence(before):
            sentence = at
        if _role(entries[at]) == "user" != _role(before):
            turn = at
    if turn is None:
        return sentence or start
    # "4417" means nothing without the question that it answers.
    if isinstance(last := entries[turn - 1], Word) and is_question_mark(last):
        for at in range(turn - 1, max(0, turn - _MOST_QUESTION_WORDS), -1):
            before = entries[at - 1]
            if not isinstance(before, Word) or before.role == "user" or ends_sentence(before):
                return at
    return turn


def _role(entry: Told) -> str | None:
    return getattr(entry, "role", None)
