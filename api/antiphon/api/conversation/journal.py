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
    """It holds only the `entries` that api has yet to store. Their numbers go on from `first`."""

    def __init__(self, session_id: str, first: int = 0) -> None:
        self.session_id = session_id
        self.entries: list[JournalEntry] = []
        # How many seconds of the call they cover.
        self.unstored_s = 0
        self._stored, self._ended = first, False

    @property
    def end(self) -> int:
        return self._stored + len(self.entries)

    def add(self, entry: JournalEntry) -> int:
        """Returns the entry's number."""
        self.entries.append(entry)
        self.unstored_s += isinstance(entry, Metered)
        self._ended |= isinstance(entry, Ended)
        return self.end - 1

    def unstored(self, limit: int) -> Page:
        """The entries that api has not acknowledged. They are offered again until it does."""
        return Page(self.session_id, self._stored, self.entries[:limit])

    def acknowledge(self, end: int) -> None:
        stored = self.entries[: max(0, end - self._stored)]
        del self.entries[: len(stored)]
        self._stored += len(stored)
        self.unstored_s -= sum(isinstance(entry, Metered) for entry in stored)

    def is_stored(self, number: int) -> bool:
        return number < self._stored

    @property
    def settled(self) -> bool:
        """Whether the session is over and all of it is stored."""
        return self._ended and not self.entries
