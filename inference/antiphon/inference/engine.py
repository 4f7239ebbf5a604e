"""The frame-clocked interface that every engine implements."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from antiphon.inference.link.entries import Context, Direction, Entry, Setup
from antiphon.inference.link.messages import ModelOffer, Note, Played


class StartError(Exception):
    """An engine cannot start. The message is one line, and says what to do."""


class SetupError(ValueError):
    """The engine cannot honour `param`, a field of `Setup`."""

    def __init__(self, param: str, message: str) -> None:
        super().__init__(message)
        self.param = param


class Busy(Exception):
    """The engine has no room for another session now, though it has a free slot."""


@dataclass(slots=True)
class Spoken:
    """One frame of the assistant's audio (no bytes for silence) and what goes with it."""

    pcm: bytes = b""
    notes: list[Note] = field(default_factory=list)


class Session(Protocol):
    """One conversation. Every method returns at once: slow work happens elsewhere."""

    def follow(self, entries: Sequence[Entry], frames: Sequence[Played]) -> bool:
        """Keeps up with the instance that leads, and says if it could take over from here.

        It leads from the first call of any other method, which may come whatever it has said.
        """

    def add_context(self, number: int, context: Context) -> None: ...

    def direct(self, direction: Direction) -> None: ...

    def hush(self, on: bool) -> None: ...

    def close(self) -> None: ...


class Engine[S: Session](Protocol):
    """One set of weights and all the sessions that it serves."""

    offer: ModelOffer
    step_ms: int

    def open(self, setup: Setup, entries: Sequence[Entry]) -> S:
        """Builds a session from its journal, or raises `SetupError` or `Busy`."""

    def step(self, batch: Sequence[tuple[S, int, bytes]]) -> list[Spoken | Exception]:
        """Advances each `(session, frame index, caller audio)` by one frame.

        A fault is returned in its session's place, so that it ends no other.
        """
