"""Both speakers' words as the wire carries them."""

from antiphon.api.protocol.server_events import TranscriptDelta
from antiphon.inference.link.entries import Role, Word


class Captions:
    """Keeps `start_ms` from ever falling, which the official SDKs take for a reset of the clock.

    A caller's word is recognised well after its time, often after later words of the assistant.
    """

    def __init__(self) -> None:
        self._start_ms = 0
        self._have_spoken: set[Role] = set()

    def delta(self, word: Word) -> TranscriptDelta:
        self._start_ms = max(self._start_ms, word.start_ms)
        space = " " if word.role in self._have_spoken else ""
        self._have_spoken.add(word.role)
        return TranscriptDelta(
            type="session.input_transcript.delta"
            if word.role == "user"
            else "session.output_transcript.delta",
            delta=space + word.text,
            start_ms=self._start_ms,
            end_ms=max(self._start_ms, word.end_ms),
        )
