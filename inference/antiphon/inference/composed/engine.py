"""The composed engine: one set of weights, shared by all of a worker's sessions."""

from collections.abc import Sequence

from antiphon.inference.composed.context import CHARS_PER_TOKEN
from antiphon.inference.composed.parts import Parts
from antiphon.inference.composed.session import ComposedSession
from antiphon.inference.engine import Spoken
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Entry, Preferences, Setup
from antiphon.inference.link.messages import ModelOffer

DEFAULT_CAPACITY = 4


class ComposedEngine:
    step_ms = FRAME_MS
    preferences = frozenset(Preferences.__struct_fields__)

    def __init__(self, parts: Parts, capacity: int | None = None) -> None:
        self._parts = parts
        history_chars = int(CHARS_PER_TOKEN * parts.history_tokens)
        voices = parts.voices
        self.offer = ModelOffer(
            capacity or DEFAULT_CAPACITY,
            voices.registers,
            history_chars,
            self.preferences,
            voices.facts,
            parts.languages,
        )

    def open(self, setup: Setup, entries: Sequence[Entry]) -> ComposedSession:
        return ComposedSession(self._parts, setup, entries)

    def step(self, batch: Sequence[tuple[ComposedSession, int, bytes]]) -> list[Spoken | Exception]:
        results: list[Spoken | Exception] = []
        for session, index, pcm in batch:
            try:
                results.append(session.step(index, pcm))
            except Exception as fault:
                results.append(fault)
        self._parts.wake()
        return results
