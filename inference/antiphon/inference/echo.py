"""The `echo` engine: the caller's audio comes straight back, for network checks and load tests."""

from collections.abc import Sequence

from antiphon.inference.engine import Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Context, Direction, Entry, Hold, Said, Say, Setup, Typed
from antiphon.inference.link.messages import Applied, ModelOffer, Note, Played

DEFAULT_CAPACITY = 256


class EchoSession:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self._notes: list[Note] = []
        self._typed: list[Typed] = []
        self._hushed = self._held = False
        self.follow(entries, ())

    def follow(self, entries: Sequence[Entry], frames: Sequence[Played]) -> bool:
        for entry in entries:
            if isinstance(entry, Hold):
                self._held = entry.on
        return True

    def add_context(self, number: int, context: Context) -> None:
        self._notes.append(Applied(number))

    def direct(self, direction: Direction) -> None:
        if isinstance(direction, Say) and direction.last:
            self._notes.append(Said(direction.speech, "dropped"))
        elif isinstance(direction, Hold):
            self._held = direction.on
        elif isinstance(direction, Typed):
            self._typed.append(direction)

    def hush(self, on: bool) -> None:
        self._hushed = on

    def close(self) -> None:
        pass

    def step(self, index: int, pcm: bytes) -> Spoken:
        notes, self._notes = self._notes, []
        while self._typed:
            turn, now_ms = self._typed.pop(0), index * FRAME_MS
            notes += turn.words("user", now_ms) + turn.words("assistant", now_ms + FRAME_MS)
        return Spoken(b"" if self._hushed or self._held else pcm, notes)


class EchoEngine:
    step_ms = FRAME_MS

    def __init__(self, capacity: int | None = None) -> None:
        self.offer = ModelOffer(capacity or DEFAULT_CAPACITY, voices={})

    def open(self, setup: Setup, entries: Sequence[Entry]) -> EchoSession:
        return EchoSession(entries)

    def step(self, batch: Sequence[tuple[EchoSession, int, bytes]]) -> list[Spoken | Exception]:
        return [session.step(index, pcm) for session, index, pcm in batch]
