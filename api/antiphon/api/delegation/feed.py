"""What a client sees and a caller hears of one run, held in order until they may."""

from collections import deque
from typing import Any

from antiphon.api.delegation.desk import Delegation, Desk
from antiphon.api.delegation.jobs import ENDINGS
from antiphon.api.delegation.thread import Call, text_of
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.server_events import ResponseEvent, ToolCalled

# Early work is shown over several steps, so that it takes little from any one tick.
_EVENTS_PER_STEP = 64
MAX_SPOKEN_CHARS = 16_000
_TEXT = ("response.output_text.delta", "response.refusal.delta")

type Event = dict[str, Any]


class Feed:
    def __init__(self, desk: Desk, delegation: Delegation) -> None:
        self.has_spoken = False
        self._desk, self._delegation = desk, delegation
        # Each event, whether it must wait for the caller's turn to end, and the call it completes.
        self._held: deque[tuple[Event | ToolCalled, bool, Call | None]] = deque()
        # The snapshot of a response that the client has seen start and not end.
        self._running: Event | None = None
        self._has_begun = False
        self._speech: int | None = None
        self._had_deltas = False
        self._spoken_chars = 0

    @property
    def empty(self) -> bool:
        return not self._held

    def add(self, event: Event | ToolCalled, acts: bool = False, call: Call | None = None) -> None:
        self._held.append((event, acts, call))

    def show(self) -> None:
        for _ in range(min(len(self._held), _EVENTS_PER_STEP)):
            event, acts, call = self._held[0]
            if acts and not self._desk.may_act:
                self._end_speech()
                return
            self._held.popleft()
            if call:
                call.released = True
            if isinstance(event, ToolCalled):
                self._desk.tell(event)
            else:
                self._tell(event)
                self._speak(event)

    def withhold_calls(self) -> None:
        self._held = deque(one for one in self._held if not (one[1] or one[2]))

    def stop(self, response_id: str, error: ProtocolError | None) -> None:
        """Ends the stream, since clients wait for that. They were promised `response_id`."""
        held = (event for event, _, _ in self._held if isinstance(event, dict))
        completed = next((one for one in held if one["type"] == "response.completed"), None)
        self._held.clear()
        if not self._has_begun:
            snapshot = {"id": response_id, "object": "response", "output": [], "tools": []}
            self._tell(
                {"type": "response.created", "response": snapshot | {"status": "in_progress"}}
            )
        if self._running and error:
            ending = {"status": "failed", "error": {"code": error.code, "message": str(error)}}
            self._tell({"type": "response.failed", "response": self._running | ending})
        elif self._running and completed and completed["response"]["id"] == self._running["id"]:
            # It has the usage, and some clients take any other ending for an error.
            self._tell(completed)
        elif self._running:
            ending = {"status": "cancelled"}
            self._tell({"type": "response.incomplete", "response": self._running | ending})

    def _tell(self, event: Event) -> None:
        if event["type"] == "response.created":
            self._running, self._has_begun = event["response"], True
        elif event["type"] in ENDINGS:
            self._running = None
        self._desk.tell(ResponseEvent(delegation_id=self._delegation.id, event=event))

    def _speak(self, event: Event) -> None:
        kind = event["type"]
        if kind in _TEXT:
            self._had_deltas = True
            self._say(event["delta"])
        elif kind == "response.output_item.done" and event["item"]["type"] == "message":
            if not self._had_deltas:
                self._say(text_of(event["item"]["content"]))
            self._had_deltas = False
            self._end_speech()
        elif kind in ("response.output_text.done", "response.output_item.added", *ENDINGS):
            self._end_speech()

    def _say(self, text: str) -> None:
        self._spoken_chars += len(text)
        if self._spoken_chars <= MAX_SPOKEN_CHARS and (self._speech is not None or text.strip()):
            if self._speech is None:
                self._speech, self.has_spoken = self._desk.new_speech(self._delegation), True
            self._desk.say(self._speech, text, False)

    def _end_speech(self) -> None:
        if self._speech is not None:
            self._desk.say(self._speech, "", True)
            self._speech = None
