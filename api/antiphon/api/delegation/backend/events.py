"""Makes any backend's stream into the one that the protocol promises, and that media can trust.

llama.cpp, for one, leaves out indexes, sequence numbers and most of a response's fields.
"""

import time
from typing import Any

import msgspec

from antiphon.api.delegation.backend.client import BackendError, Event
from antiphon.api.protocol.items import CLIENT_CALLS

# What is left must fit a client's socket, and cost the audio's thread little.
MAX_FORWARDED_BYTES = 512 << 10
MAX_RESPONSE_BYTES = 8 << 20
_OF_CONTENT = tuple(
    f"response.{name}." for name in ("content_part", "output_text", "reasoning_text", "refusal")
)


class _Part(msgspec.Struct):
    text: str = ""
    refusal: str = ""


class _Item(msgspec.Struct):
    type: str
    id: str | None = None
    name: str | None = None
    call_id: str | None = None
    content: list[_Part] | None = None


def full_usage(usage: Any) -> dict[str, Any]:
    def count(*path: str) -> int:
        value = usage
        for name in path:
            value = value.get(name) if isinstance(value, dict) else None
        return value if type(value) is int else 0

    inputs, outputs = "input_tokens_details", "output_tokens_details"
    return {name: count(name) for name in ("input_tokens", "output_tokens", "total_tokens")} | {
        inputs: {name: count(inputs, name) for name in ("cached_tokens", "cache_write_tokens")},
        outputs: {"reasoning_tokens": count(outputs, "reasoning_tokens")},
    }


class Normaliser:
    def __init__(self, response_id: str, request: dict[str, Any]) -> None:
        self._id, self._count, self._bytes = response_id, 0, 0
        self._indexes: dict[str, int] = {}
        self._defaults = {
            "object": "response",
            "created_at": int(time.time()),
            "model": request["model"],
            "parallel_tool_calls": request.get("parallel_tool_calls", True),
            "tool_choice": request.get("tool_choice", "auto"),
        }

    def __call__(self, event: Event) -> list[Event]:
        opening = []
        if not self._count and event["type"] != "response.created":
            opening = self({"type": "response.created", "response": {"status": "in_progress"}})
        try:
            self._complete(event)
        except KeyError, TypeError, msgspec.ValidationError:
            reason = f"The backend sent a malformed {event['type'][:80]} event."
            raise BackendError("backend_failed", reason) from None
        event["sequence_number"], self._count = self._count, self._count + 1
        if (size := len(msgspec.json.encode(event))) > MAX_FORWARDED_BYTES:
            for holder, name in (event, "partial_image_b64"), (event.get("item"), "result"):
                if isinstance(holder, dict) and name in holder:
                    holder[name] = ""
            size = len(msgspec.json.encode(event))
        self._bytes += size
        if size > MAX_FORWARDED_BYTES or self._bytes > MAX_RESPONSE_BYTES:
            raise BackendError("backend_failed", "The backend's response is too large.")
        return [*opening, event]

    def _complete(self, event: Event) -> None:
        kind, item_id = event["type"], event.get("item_id")
        if "response" in event or kind in ("response.created", "response.completed"):
            cleared: Event = {"id": self._id, "output": [], "tools": [], "instructions": None}
            snapshot = event["response"] = self._defaults | event["response"] | cleared
            snapshot.pop("input", None)
            if snapshot.get("usage"):
                snapshot["usage"] = full_usage(snapshot["usage"])
        if kind in ("response.output_item.added", "response.output_item.done"):
            item = _checked(event["item"], kind == "response.output_item.done")
            item_id = item.id or item.call_id or ""
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            msgspec.convert(event["delta"], str)
        if kind.startswith(_OF_CONTENT):
            event.setdefault("content_index", 0)
        if kind in ("response.output_text.delta", "response.output_text.done"):
            event.setdefault("logprobs", [])
        if isinstance(part := event.get("part"), dict) and part.get("type") == "output_text":
            part.setdefault("annotations", [])
        if item_id is not None:
            event.setdefault("output_index", self._indexes.setdefault(item_id, len(self._indexes)))
        msgspec.convert(event.get("output_index"), int | None)


def _checked(fields: dict[str, Any], is_done: bool) -> _Item:
    item = msgspec.convert(fields, _Item)
    if item.type == "function_call":
        msgspec.convert(item.name, str)
    if is_done and item.type == "message":
        fields["content"] = fields.get("content") or []
    if is_done and item.type in CLIENT_CALLS:
        msgspec.convert(item.call_id or item.id, str)
        fields["status"] = fields.get("status") or "completed"
    if is_done and item.type == "function_call":
        fields["call_id"] = item.call_id or item.id
        fields["arguments"] = msgspec.convert(fields.get("arguments") or "{}", str)
    return item
