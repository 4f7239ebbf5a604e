"""Numbers a client's events, and keeps the latest for its return. Time is an argument."""

from collections import deque
from typing import Self, override

from antiphon.api.protocol.limits import MAX_KEPT_EVENT_BYTES, MAX_KEPT_EVENTS
from antiphon.api.protocol.server_events import ServerEvent

# Every data channel takes this much in one message.
_SMALL_BYTES = 1_024

# An event's number, its text, and a shorter text if it has one.
type Kept = tuple[int, bytes, bytes | None]


class Numbered(ServerEvent):
    kept: Kept

    @classmethod
    def of(cls, kept: Kept) -> Self:
        return cls.model_construct(type="", event_id="", kept=kept)

    @override
    def encode(self) -> bytes:
        return self.kept[1]

    @override
    def shortened(self) -> Self:
        number, whole, short = self.kept
        return self.of((number, short or whole, None))


class Backlog:
    """Past a bound, or after `keep_s`, the oldest events go. `dropped` is the last that did."""

    def __init__(self, keep_s: float) -> None:
        self.last = self.dropped = 0
        self._keep_s, self._bytes = keep_s, 0
        self._events = deque[tuple[Kept, float]]()

    def add(self, event: ServerEvent, now_s: float) -> Numbered:
        number, short = self.last + 1, None
        whole = _with_number(event, number)
        if len(whole) > _SMALL_BYTES and (shorter := event.shortened()) is not event:
            short = _with_number(shorter, number)
        self.keep(kept := (number, whole, short), now_s)
        return Numbered.of(kept)

    def keep(self, kept: Kept, now_s: float) -> None:
        events = self._events
        events.append((kept, now_s))
        self.last, self._bytes = kept[0], self._bytes + len(kept[1])
        while len(events) > 1 and (
            len(events) > MAX_KEPT_EVENTS
            or self._bytes > MAX_KEPT_EVENT_BYTES
            or events[0][1] < now_s - self._keep_s
        ):
            (self.dropped, whole, _), _ = events.popleft()
            self._bytes -= len(whole)

    def after(self, number: int) -> list[Kept]:
        newer = []
        for kept, _ in reversed(self._events):
            if kept[0] <= number:
                break
            newer.append(kept)
        return newer[::-1]


def _with_number(event: ServerEvent, number: int) -> bytes:
    return b'%s,"sequence_number":%d}' % (event.encode()[:-1], number)
