"""A session's journal: numbered entries that media writes and api follows."""

import secrets
from typing import Any, Literal

from antiphon.inference.link.entries import (
    Entry,
    Record,
    Role,
    Setup,
)

type Transport = Literal["websocket", "webrtc"]


def new_session_id() -> str:
    return f"live_{secrets.token_hex(16)}"


class Caller(Record, frozen=True):
    """Whose session it is. The local credential has no `key_id`."""

    project_id: str
    key_id: str | None


class Started(Record, frozen=True):
    """The first entry. `settings` is the resolved session, less its instructions and history."""

    caller: Caller
    setup: Setup
    settings: dict[str, Any]
    unix_s: float
    transport: Transport = "websocket"


class Withdrawn(Record, frozen=True):
    """The engine had no room for the `Context` in entry `number`, so a rebuild leaves it out."""

    number: int


class Compacted(Record, frozen=True):
    """`summary` stands for all the history so far but its last `kept` entries.

    The first `pinned` developer messages stay as well.
    """

    summary: str
    kept: int
    pinned: int


class Metered(Record, frozen=True):
    """The usage so far, so that a crash loses little of it."""

    seconds: int


class Message(Record, frozen=True):
    """A turn, or a listener's acknowledgement. Only a final one is an entry."""

    id: str
    kind: Literal["message", "acknowledgement"]
    role: Role
    text: str
    start_ms: int
    end_ms: int
    interrupted: bool = False


class Activity(Record, frozen=True):
    """News of something that the session did. It adds to earlier news under the same `id`."""

    id: str
    kind: Literal["delegation", "tool_call", "reply"]
    fields: dict[str, Any]


class Latency(Record, frozen=True):
    """The session's figures so far."""

    figures: dict[str, int | None]


class Spent(Record, frozen=True):
    """The tokens of one backend request. Only the kind "backend" is charged for."""

    kind: Literal["backend", "warmup", "own_backend"]
    model: str
    input_tokens: int
    cached_tokens: int
    output_tokens: int


class Ended(Record, frozen=True):
    """The last entry."""

    reason: str
    seconds: int
    unix_s: float


type JournalEntry = (
    Started | Entry | Withdrawn | Compacted | Message | Activity | Latency | Metered | Spent | Ended
)


class Page(Record, frozen=True):
    """A run of one journal's entries, from number `first` on."""

    session_id: str
    first: int
    entries: list[JournalEntry]

    @property
    def end(self) -> int:
        return self.first + len(self.entries)


class Journal:
    def __init__(self, session_id: str) -> None:
        self.session_id = session_id
        self.entries: list[JournalEntry] = []
        self._stored = 0

    def add(self, entry: JournalEntry) -> int:
        """Returns the entry's number."""
        self.entries.append(entry)
        return len(self.entries) - 1

    def unstored(self, limit: int) -> Page:
        """The entries that api has not acknowledged. They are offered again until it does."""
        first = self._stored
        return Page(self.session_id, first, self.entries[first : first + limit])

    def acknowledge(self, end: int) -> None:
        self._stored = max(self._stored, min(end, len(self.entries)))

    def is_stored(self, number: int) -> bool:
        return number < self._stored

    @property
    def settled(self) -> bool:
        """Whether the session is over and all of it is stored."""
        return 0 < self._stored == len(self.entries) and isinstance(self.entries[-1], Ended)
