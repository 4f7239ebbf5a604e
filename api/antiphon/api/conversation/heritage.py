"""What a fork inherits, folded from a finished session's journal."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, cast

from msgspec.structs import replace

from antiphon.api.conversation.journal import Compacted, Configured, JournalEntry, Withdrawn
from antiphon.api.conversation.memory import Memory
from antiphon.api.delegation.thread import messages_of
from antiphon.api.protocol.client_events import ForkStart, SessionStart
from antiphon.api.protocol.config import SessionConfig
from antiphon.inference.link.entries import Context, Record, Seed, Summary, Word

type Past = Summary | Seed | Context

# The kinds of entry that count.
KINDS = Configured, Compacted, Withdrawn, Summary, Seed, Context, Word
# The journal also has the holding phrases, which a compaction did not count among what it kept.
_OVERLAP_ENTRIES = 32


class Heritage(Record, frozen=True):
    settings: dict[str, Any]
    history: list[Past]


def settings_of(start: SessionStart | ForkStart, heritage: Heritage | None) -> SessionConfig:
    if isinstance(start, SessionStart):
        return start.session
    assert heritage
    return start.session.for_socket(SessionConfig.model_validate(heritage.settings))


def inherit(entries: Iterable[tuple[int, JournalEntry]], withdrawn: set[int]) -> Heritage | None:
    """Takes entries with their numbers. None if they lack the settings."""
    memory, settings = Memory(), None
    for number, entry in entries:
        match entry:
            case Configured():
                settings = entry.settings
            case Compacted():
                memory.add(replace(entry, kept=entry.kept + _OVERLAP_ENTRIES))
            case Context() if number not in withdrawn:
                memory.add(replace(entry, task=None))
            case Summary() | Seed() | Word():
                memory.add(entry)
    return None if settings is None else Heritage(settings, list(_untimed(memory)))


def _untimed(memory: Memory) -> Iterator[Past]:
    """A fork's timeline starts again, so words become messages."""
    for are_words, run in groupby(memory.entries(), lambda entry: isinstance(entry, Word)):
        if are_words:
            messages = messages_of(cast(list[Word], list(run)))
            yield from (Seed(one["role"], one["content"]) for one in messages)
        else:
            yield from cast(Iterator[Past], run)
