"""Writes a session's record into its journal: messages, activity and latency. It does no I/O.

A final message is in the journal before the client hears of it, and media keeps the journal until
api has stored it, so no crash of api or of the database can lose it.
"""

import json
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from antiphon.api.conversation.allowance import Allowance
from antiphon.api.conversation.journal import Activity, ActivityKind, Journal, Latency, Message
from antiphon.api.conversation.turns import Turns
from antiphon.api.protocol import server_events as events
from antiphon.api.protocol.items import CLIENT_CALLS, OUTPUT_KEYS, ResponseItem
from antiphon.inference.link.entries import Word

# The announcement waits until the message is stored, and so safe from a crash of media too, but
# for no longer than this.
STORING_MS = 1_000
# In each hour.
MAX_ACTIVITIES, MAX_ACTIVITY_CHARS = 8_192, 4 << 20
MAX_FIELD_CHARS = 16 << 10
# A client need not answer a call.
_MAX_OPEN_CALLS = 512
_MAX_TIMINGS = 64


class Scribe:
    """`announce` is there if the client has opted in."""

    def __init__(
        self, journal: Journal, announce: Callable[[events.ServerEvent], None] | None
    ) -> None:
        self.now_ms, self.storing_ms = 0, STORING_MS
        self._journal, self._announce = journal, announce
        self._turns = Turns(journal.session_id)
        # Each with its entry's number, and the time by which it is announced.
        self._unannounced: deque[tuple[Message, int, int]] = deque()
        self._changed = False
        self._shown: list[Message] = []
        self._calls: dict[str, str] = {}
        self._activities, self._chars = Allowance(MAX_ACTIVITIES), Allowance(MAX_ACTIVITY_CHARS)
        # Times come in whole frames, so there are few different ones.
        self.replies_ms = Counter[int]()
        # For telemetry to take: the stages of each reply, and how long each delegation took.
        self.timings = deque[dict[str, int] | int](maxlen=_MAX_TIMINGS)
        self._delegated_ms: dict[str, int] = {}

    def hear(self, word: Word) -> None:
        self._turns.hear(word, self.now_ms)
        self._changed = True

    def tick(self, now_ms: int, closing: bool = False) -> None:
        self.now_ms = now_ms
        for message in self._turns.take_final(now_ms, closing):
            number = self._journal.add(message)
            if self._announce:
                self._unannounced.append((message, number, now_ms + self.storing_ms))
        if self._announce:
            self._tell_client(self._announce, closing)

    def close(self, late_frames: int) -> None:
        self.tick(self.now_ms, closing=True)
        self._add_figures(late_frames)

    def replied(self, start_ms: int, stages_ms: dict[str, int], late_frames: int) -> None:
        self.replies_ms[latency_ms := sum(stages_ms.values())] += 1
        self.timings.append(stages_ms)
        name = f"reply_{self.replies_ms.total()}"
        self.note(name, "reply", start_ms=start_ms, latency_ms=latency_ms, stages_ms=stages_ms)
        self._add_figures(late_frames)

    def witness(self, event: events.ServerEvent) -> None:
        """Takes every event of delegation, also those that the client is not sent."""
        match event:
            case events.DelegationCreated(delegation=about):
                self._delegated_ms[about.id] = self.now_ms
                fields = {"target": about.target, "start_ms": event.offset_ms}
                self.note(about.id, "delegation", status="running", **fields)
            case events.TaskText():
                self.note(event.delegation_id, "delegation", text=self._excerpt(event.text))
            case events.DelegationEnded():
                name = event.delegation_id
                since_ms = self._delegated_ms.pop(name, None)
                if since_ms is not None and event.outcome in ("completed", "failed"):
                    self.timings.append(self.now_ms - since_ms)
                self.note(name, "delegation", status=event.outcome, end_ms=self.now_ms)
            case events.ToolCalled(status="running"):
                self._begin_call(event.delegation_id, event.call_id, event.name, "webhook")
            case events.ToolCalled():
                self._end_call(event.call_id, status=event.status, error_code=event.fault)
            case events.ResponseEvent(event={"type": "response.output_item.done", "item": item}):
                self._note_item(event.delegation_id, item)

    def answered(self, item: ResponseItem) -> None:
        """Takes an item that the client added, which may be the result of a call."""
        if key := OUTPUT_KEYS.get(item.type):
            output = self._excerpt(item.output)
            self._end_call(getattr(item, key), status="completed", output=output)

    def _tell_client(self, announce: Callable[[events.ServerEvent], None], closing: bool) -> None:
        while self._unannounced:
            message, number, due_ms = self._unannounced[0]
            if not (closing or self._journal.is_stored(number) or self.now_ms >= due_ms):
                break
            self._unannounced.popleft()
            self._changed = True
            if message.kind == "message":
                announce(events.MessageFinal(message=_on_wire(message)))
            else:
                announce(events.AcknowledgementFinal(message=_on_wire(message)))
        if self._changed:
            self._changed = False
            held = [one for one, _, _ in self._unannounced if one.kind == "message"]
            if (view := held + self._turns.provisional()) != self._shown:
                self._shown = view
                announce(events.Speculative(messages=[_on_wire(one) for one in view]))

    def _note_item(self, delegation_id: str | None, item: dict[str, Any]) -> None:
        kind = item["type"]
        by_client = kind in CLIENT_CALLS
        if by_client or kind.endswith("_call"):
            call_id, name = str(item.get("call_id") or item.get("id")), item.get("name") or kind
            arguments = self._excerpt(item.get("arguments") or item.get("input"))
            runner = "client" if by_client else "backend"
            self._begin_call(delegation_id, call_id, str(name), runner, arguments=arguments)
            if not by_client:
                status = "failed" if item.get("status") == "failed" else "completed"
                self._end_call(call_id, status=status, output=self._excerpt(item.get("output")))

    def _begin_call(
        self, delegation_id: str | None, call_id: str, name: str, runner: str, **fields: Any
    ) -> None:
        if self._activities.left(self.now_ms):
            if len(self._calls) >= _MAX_OPEN_CALLS:
                del self._calls[next(iter(self._calls))]
            # A backend's IDs can be long, and can repeat.
            self._calls[call_id] = own_id = f"call_{self._journal.end}"
            fields |= {"delegation_id": delegation_id, "call_id": call_id[:512], "name": name[:512]}
            fields |= {"run_by": runner, "status": "running", "start_ms": self.now_ms}
            self.note(own_id, "tool_call", **fields)

    def _end_call(self, call_id: str, **fields: Any) -> None:
        if own_id := self._calls.pop(call_id, None):
            self.note(own_id, "tool_call", end_ms=self.now_ms, **fields)

    def note(self, name: str, kind: ActivityKind, /, **fields: Any) -> None:
        if self._activities.take(1, self.now_ms):
            self._journal.add(Activity(name, kind, fields))

    def _excerpt(self, value: Any) -> str | None:
        if value is None:
            return None
        text = value if isinstance(value, str) else json.dumps(value)
        text = text[: min(MAX_FIELD_CHARS, self._chars.left(self.now_ms))]
        self._chars.take(len(text), self.now_ms)
        return text

    def _add_figures(self, late_frames: int) -> None:
        times_ms = sorted(self.replies_ms.elements())
        figures = {
            f"reply_p{rank}_ms": times_ms[len(times_ms) * rank // 100] if times_ms else None
            for rank in (50, 95)
        }
        self._journal.add(
            Latency({"replies": len(times_ms), **figures, "late_frames": late_frames})
        )


def _on_wire(message: Message) -> events.TranscriptMessage:
    return events.TranscriptMessage(type=message.kind, **asdict(message))
