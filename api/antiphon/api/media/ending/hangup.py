"""A hang-up that waits for the goodbye, and that the caller can call off. It does no I/O."""

from typing import NamedTuple

from antiphon.api.delegation.desk import Desk
from antiphon.api.delegation.thread import note
from antiphon.api.protocol import server_events as events
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Word
from antiphon.inference.link.murmurs import after_murmurs, begins_murmur, plain_words

# For the client's buffers to empty, and for a caller to draw breath and say "wait".
LINGER_MS = 1_000
# Noise can hold the floor for good, and then the goodbye never gets its turn.
MOST_WORDLESS_MS = 15_000


class Wish(NamedTuple):
    by: events.Ender
    event_id: str | None
    # The caller's words up to this time are what led to it.
    since_ms: int


class Hangup:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self.wish: Wish | None = None
        # When the caller's latest word came, and their latest that was more than a murmur.
        self._heard_ms = self._spoke_ms = 0
        # The caller's latest words, if more could still make a murmur of them.
        self._undecided: list[Word] = []
        self._rested_ms = self._wordless_ms = 0

    def ask(self, wish: Wish) -> bool:
        """False if the caller has spoken up since."""
        if self._spoke_ms > wish.since_ms:
            return False
        # The client's wish outranks the agent's, and is owed its answers.
        if wish.by == "client" or not self.wish:
            self.wish, self._rested_ms, self._wordless_ms = wish, 0, 0
            self._desk.tell(events.CallEnding(by=wish.by, client_event_id=wish.event_id))
        return True

    def keep(self) -> None:
        if wish := self.wish:
            self.wish = None
            self._desk.thread.add(note("The call was about to end, but goes on"))
            self._desk.tell(events.CallKept(client_event_id=wish.event_id))

    def hear(self, word: Word) -> None:
        if word.role == "assistant":
            self._rested_ms = self._wordless_ms = -max(0, word.end_ms - self._desk.now_ms)
            return
        words, self._heard_ms = [*self._undecided, word], self._desk.now_ms
        rest = after_murmurs(plain_words(" ".join(one.text for one in words)))
        self._undecided = words if rest and begins_murmur(rest) else []
        if rest and not self._undecided:
            self._speak_up(word)

    def is_due(self, working: bool, speaking: bool, hearing: bool) -> bool:
        """Call it once a frame. `working` is delegated work, which has time limits of its own."""
        if self._undecided and not hearing:
            self._speak_up(self._undecided[-1])
            self._undecided = []
        if self._desk.floor_held:
            self.keep()
        if not self.wish:
            return False
        self._wordless_ms = 0 if working else self._wordless_ms + FRAME_MS
        busy = working or speaking or hearing
        self._rested_ms = min(0, self._rested_ms + FRAME_MS) if busy else self._rested_ms + FRAME_MS
        return self._rested_ms >= LINGER_MS or self._wordless_ms >= MOST_WORDLESS_MS

    def _speak_up(self, word: Word) -> None:
        self._spoke_ms, wish = self._heard_ms, self.wish
        if wish is None or self._spoke_ms <= wish.since_ms:
            return
        # A client may act on a transcript whose last words are still being recognised.
        if wish.by == "agent" or word.start_ms >= wish.since_ms:
            self.keep()
