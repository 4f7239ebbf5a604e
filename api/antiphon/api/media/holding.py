"""Holds of the floor, from the client's events to the engine. Time is the count of frames.

An event takes effect once the audio that came before it has been heard, so a release cuts off no
word that still waits in a buffer.
"""

import math
from collections import deque
from typing import NamedTuple

from antiphon.api.delegation.desk import Desk
from antiphon.api.media.stream import Stream
from antiphon.api.protocol import limits
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.client_events import HoldFloor
from antiphon.api.protocol.errors import ProtocolError
from antiphon.inference.link.audio import FRAME_MS
from antiphon.inference.link.entries import Hold, Unspoken

_MOST_WAITING = 64


class _Change(NamedTuple):
    due_ms: int
    on: bool
    event_id: str | None


class Holding:
    def __init__(self) -> None:
        self._waiting = deque[_Change]()
        self._held_since_ms: int | None = None
        self._silent_until_ms = 0

    @property
    def held(self) -> bool:
        """Once all that waits has taken effect."""
        return self._waiting[-1].on if self._waiting else self._held_since_ms is not None

    def obey(self, event: HoldFloor, stream: Stream) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            message = f"{_MOST_WAITING} holds and releases already wait for their audio."
            raise ProtocolError("event_not_allowed", message, "type")
        due_ms = stream.frames * FRAME_MS + math.ceil(1000 * stream.input_delay_s)
        self._waiting.append(_Change(due_ms, event.type == "antiphon.floor.hold", event.event_id))

    def restore(self, desk: Desk) -> None:
        """The floor was held when another process wrote the session down."""
        self._held_since_ms = desk.now_ms
        desk.outlets.direct(Hold(True))

    def follow(self, unspoken: Unspoken, desk: Desk) -> None:
        """Takes the engine's news of the time that the caller has asked for."""
        if unspoken.silent_until_ms > self._silent_until_ms:
            desk.tell(events.FloorWaiting(until_ms=unspoken.silent_until_ms))
        self._silent_until_ms = unspoken.silent_until_ms

    def tick(self, desk: Desk, engine_awake: bool) -> None:
        """Call it before the engine gets the frame that ends at `desk.now_ms`."""
        waiting = self._waiting
        # An engine that is waking has yet to be given the audio before a release.
        while waiting and waiting[0].due_ms < desk.now_ms and (waiting[0].on or engine_awake):
            change = waiting.popleft()
            self._set(change.on, desk)
            if change.on:
                desk.tell(events.FloorHeld(client_event_id=change.event_id))
            else:
                desk.tell(events.FloorReleased(reason="released", client_event_id=change.event_id))
        longest_ms = 1000 * (desk.own.max_hold_s or limits.DEFAULT_HOLD_S)
        if self._held_since_ms is not None and desk.now_ms - self._held_since_ms >= longest_ms:
            self._set(False, desk)
            desk.tell(events.FloorReleased(reason="timeout"))
        desk.floor_held = self._held_since_ms is not None or desk.now_ms < self._silent_until_ms

    def _set(self, on: bool, desk: Desk) -> None:
        if on != (self._held_since_ms is not None):
            desk.outlets.direct(Hold(on))
        self._held_since_ms = desk.now_ms if on else None
