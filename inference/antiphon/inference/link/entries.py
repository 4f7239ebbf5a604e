"""The journal entries from which a worker builds a session.

Times are milliseconds on the session's own timeline, where frame `n` starts at `n * FRAME_MS`.
"""

from typing import Literal

from msgspec import Struct

# The engines that a worker can load. The first is the default.
MODELS = ("antiphon-composed", "echo")

type Role = Literal["user", "assistant"]
type Eagerness = Literal["low", "medium", "high"]


class Record(Struct, frozen=True, array_like=True, tag=True):
    """Anything that crosses the link. Fields go by position, so a change raises LINK_VERSION."""


class Word(Record, frozen=True):
    """One written word, without spaces, and when it was truly spoken."""

    role: Role
    text: str
    start_ms: int
    end_ms: int


class Seed(Record, frozen=True):
    """A message of the history that the client gave at the start."""

    role: Role | Literal["developer"]
    text: str


class Context(Record, frozen=True):
    """Text appended in mid-call: a standing rule, unspoken background, or a cue to speak."""

    kind: Literal["instructions", "thinking", "commentary"]
    text: str


type Entry = Word | Seed | Context


class Setup(Record, frozen=True):
    """A session's fixed settings. A blank `instructions` selects the engine's default."""

    model: str
    voice: str
    instructions: str = ""
    eagerness: Eagerness = "medium"
