"""A session's journal: numbered entries that media writes and api follows."""

import re
import secrets
from typing import Any, Literal

from antiphon.inference.link.entries import (
    Entry,
    Record,
    Role,
    Setup,
)

type ActivityKind = Literal["delegation", "tool_call", "reply", "notice", "moderation"]
type Transport = Literal["websocket", "webrtc"]


def new_session_id() -> str:
    return f"live_{secrets.token_hex(16)}"


def is_issued(session_id: str) -> bool:
    """Whether it looks like one of ours."""
    return bool(re.fullmatch(r"live_[0-9a-f]{32}", session_id))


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
    kind: ActivityKind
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


class Configured(Record, frozen=True):
    """With `store: true`, the settings that a fork inherits. The latest holds."""

    settings: dict[str, Any]


class Checkpoint(Record, frozen=True):
    """The `parts` of a resumable session's state that have changed. None removes one.

    It may be resumed until `until_unix_s`. If it is `released`, its media process has let it go.
    """

    token_sha256: str
    parts: dict[str, bytes | None]
    unix_s: float
    until_unix_s: float
    released: bool


class Ended(Record, frozen=True):
    """The last entry."""

    reason: str
    seconds: int
    unix_s: float


type JournalEntry = (
    Started
    | Entry
    | Withdrawn
    | Compacted
    | Configured
    | Checkpoint
    | Message
    | Activity
    | Latency
    | Metered
    | Spent
    | Ended
)


class Page(Record, frozen=True):
    """A run of one journal's entries, from number `first` on.

    `epoch` rises whenever a media process takes the session up, and only the latest is stored.
    """

    session_id: str
    first: int
    entries: list[JournalEntry]
    epoch: int = 0

    @property
    def end(self) -> int:
        return self.first + len(self.entries)


class Journal:
    """It holds only the `entries` that api has yet to store. Their numbers go on from `first`."""

    def __init__(self, session_id: str, first: int = 0, epoch: int = 0) -> None:
        self.session_id, self.epoch = session_id, epoch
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
        self._ended |= isinstance(entry, Ended) or (
            isinstance(entry, Checkpoint) and entry.released
        )
        return self.end - 1

    def unstored(self, limit: int) -> Page:
        """The entries that api has not acknowledged. They are offered again until it does.

        A page runs on to a checkpoint that is near, so that a message is stored with the state
        that follows from it, and ends there, since checkpoints can be large.
        """
        near = enumerate(self.entries[: 2 * limit], 1)
        count = next((at for at, entry in near if isinstance(entry, Checkpoint)), limit)
        return Page(self.session_id, self._stored, self.entries[:count], self.epoch)

    def acknowledge(self, end: int) -> None:
        stored = self.entries[: max(0, end - self._stored)]
        del self.entries[: len(stored)]
        self._stored += len(stored)
        self.unstored_s -= sum(isinstance(entry, Metered) for entry in stored)

    def is_stored(self, number: int) -> bool:
        return number < self._stored

    @property
    def settled(self) -> bool:
        """Whether the session is over here and all of it is stored."""
        return self._ended and not self.entries
