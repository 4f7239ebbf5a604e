"""The `echo` engine: the caller's audio comes straight back, for network checks and load tests."""

from collections.abc import Sequence

from antiphon.inference.engine import Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Context, Direction, Entry, Said, Say, Setup
from antiphon.inference.link.messages import Applied, ModelOffer, Note, Played

DEFAULT_CAPACITY = 256


class EchoSession:
    def __init__(self) -> None:
        self._notes: list[Note] = []
        self._hushed = False

    def follow(self, entries: Sequence[Entry], frames: Sequence[Played]) -> bool:
        return True

    def add_context(self, number: int, context: Context) -> None:
        self._notes.append(Applied(number))

    def direct(self, direction: Direction) -> None:
        if isinstance(direction, Say) and direction.last:
            self._notes.append(Said(direction.speech, "dropped"))

    def hush(self, on: bool) -> None:
        self._hushed = on

    def close(self) -> None:
        pass

    def step(self, pcm: bytes) -> Spoken:
        notes, self._notes = self._notes, []
        return Spoken(b"" if self._hushed else pcm, notes)


class EchoEngine:
    step_ms = FRAME_MS

    def __init__(self, capacity: int | None = None) -> None:
        self.offer = ModelOffer(capacity or DEFAULT_CAPACITY, voices={})

    def open(self, setup: Setup, entries: Sequence[Entry]) -> EchoSession:
        return EchoSession()

    def step(self, batch: Sequence[tuple[EchoSession, int, bytes]]) -> list[Spoken | Exception]:
        return [session.step(pcm) for session, _, pcm in batch]
