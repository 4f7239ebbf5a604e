"""One request's way through a Responses backend: its responses, and the tool calls between them.

It may start as a draft, while the caller still speaks. Nothing of it is shown until it is `final`,
and nothing that changes the world leaves until the caller's turn has ended too.
"""

from enum import Enum, auto
from typing import Any

import msgspec

from antiphon.api.delegation import jobs, prompt
from antiphon.api.delegation.desk import Delegation, Desk, new_id
from antiphon.api.delegation.feed import Feed
from antiphon.api.delegation.jobs import Item
from antiphon.api.delegation.thread import Call, Exchange, Scratch, message, note, text_of
from antiphon.api.delegation.toolbox import Toolbox
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import Code, ProtocolError, ServerError
from antiphon.api.protocol.items import CLIENT_CALLS
from antiphon.api.protocol.server_events import ToolCalled

_BAD_ARGUMENTS = '{"error": {"code": "invalid_arguments", "message": "They are no JSON object."}}'
_UNDO_WAIT_S = 5
_EPILOGUES = {
    "cancelled": "That request was cancelled. Do not act on it",
    "superseded": "The caller then changed that request",
    "failed": "That request failed, and the caller was told so",
}


class Phase(Enum):
    READY = auto()
    STREAMING = auto()
    CALLING = auto()
    OVER = auto()


class Run:
    """`turn` is the caller's own latest turn, and `asked` that with any that it took over."""

    def __init__(
        self, desk: Desk, toolbox: Toolbox, delegation: Delegation, opening: list[Item]
    ) -> None:
        self.delegation = delegation
        self.exchange = Exchange([prompt.time_note(desk), *opening], live=True)
        self.phase, self.final = Phase.READY, False
        self.turn = self.asked = ""
        self.audio = b""
        self.replaces: Run | None = None
        # Calls of the request that it corrects, whose results it may need in order to undo them.
        self.waits_for: list[Call] = []
        self._waits_until_s = desk.now_s + _UNDO_WAIT_S
        # Whether the caller's turn has ended since they asked.
        self.turn_ended = False
        self.first_response_id = self._response_id = new_id("resp")
        # The `response.create` that asked for the latest response.
        self.event_id: str | None = None
        # Those of the latest response.
        self.calls: list[Call] = []
        # Those of other requests that the latest request showed as unfinished, by signature.
        self._unfinished: dict[object, Call] = {}
        self.rounds = 0
        self._desk, self._toolbox, self._feed = desk, toolbox, Feed(desk, delegation)
        self._job: int | None = None
        self._resumed = self._answered = self._tool_failed = self._after_webhooks = False
        # The items that came with the `response.create` that asked it to go on.
        self._addenda: list[Item] = []
        # For each output item: whether the client is not to see it, and whether it acts.
        self._kinds: dict[Any, tuple[bool, bool]] = {}
        self._error: ProtocolError | None = None
        delegation.on_end = self.stop

    @property
    def untouched(self) -> bool:
        """Whether it could vanish with nobody the wiser."""
        # Words before a call that is still held only announce it.
        has_answered = self._feed.has_spoken and not self.holds_calls
        if has_answered or (self.rounds and prompt.acts(self._desk)):
            return False
        calls = (part for part in self.exchange.parts if isinstance(part, Call))
        return not any(call.released and (call.by_client or not call.read_only) for call in calls)

    @property
    def holds_calls(self) -> bool:
        return any(not call.released for call in self.calls)

    @property
    def owed(self) -> list[Call]:
        """The calls that the client has seen and not answered."""
        return [call for call in self.calls if call.by_client and call.released and not call.output]

    @property
    def awaits_create(self) -> bool:
        shown = any(call.by_client and call.released for call in self.calls)
        return shown and not (self._resumed or self.phase is Phase.OVER)

    @property
    def thinking(self) -> bool:
        return self.phase in (Phase.READY, Phase.STREAMING)

    @property
    def showing(self) -> bool:
        return self.phase is Phase.STREAMING or (self.phase is Phase.OVER and not self._feed.empty)

    def resume(self, event_id: str | None, items: list[Item]) -> None:
        self._resumed, self.event_id = True, event_id
        self._addenda += items

    def advance(self, may_start: bool) -> None:
        desk = self._desk
        self.turn_ended |= self.final and not desk.turn_open
        if self.final:
            self._feed.show()
        if self.phase is Phase.CALLING and not desk.closing:
            self._see_to_calls()
        if self.phase is Phase.READY and (may_start or self.rounds) and self._may_request():
            self._request()
        if not (self.phase is Phase.CALLING and self.awaits_create):
            self.delegation.owed_s = None
        elif self.delegation.owed_s is None:
            self.delegation.owed_s = desk.now_s
        if self.phase is Phase.OVER and self.final and self._feed.empty:
            if self._error:
                desk.end(self.delegation, "failed", self._error)
            # Until its result is spoken, a correction can still overtake it.
            elif not desk.is_speaking_of(self.delegation):
                desk.end(self.delegation, "completed")

    def stop(self) -> None:
        """Calls that have left go on, and their results still enter the conversation."""
        self._desk.drop(self._job)
        self.phase = Phase.OVER
        if not self.final:
            return
        outcome, thread = self.delegation.outcome, self._desk.thread
        error = self._error if outcome == "failed" else None
        self._feed.stop(self.first_response_id, error)
        if outcome == "superseded" and self.untouched:
            thread.remove(self.exchange)
            return
        self.exchange.live = False
        kept = self.exchange.as_if_stopped().parts
        self.exchange.parts = [part for part in kept if not isinstance(part, Scratch)]
        if epilogue := _EPILOGUES.get(outcome or ""):
            self.exchange.parts.append(note(epilogue))
        if error and error.code == "backend_rejected":
            thread.keep_text_only()

    def _may_request(self) -> bool:
        desk = self._desk
        if desk.now_s < self._waits_until_s and not all(call.output for call in self.waits_for):
            return False
        return self.final and desk.may_act if prompt.acts(desk) else not desk.closing

    def _request(self) -> None:
        desk, old, instead = self._desk, self.replaces, None
        if old:
            instead = old.exchange, Exchange() if old.untouched else old.exchange.as_if_stopped()
        items = desk.thread.history(self.turn, self.exchange, instead) + self.exchange.items(True)
        job = prompt.respond(desk, items, self._response_id, self.audio, self._after_webhooks)
        self.phase, self.calls, self._kinds = Phase.STREAMING, [], {}
        self._unfinished = {call.signature: call for call in desk.thread.unfinished_calls()}
        self._resumed = self._answered = False
        self.rounds += 1
        self._job = desk.start(job, self._take)

    def _take(self, news: jobs.News) -> None:
        match news:
            case jobs.Offered():
                self._toolbox.offer(news.webhooks)
            case jobs.Streamed():
                self._read(news.event)
            # After any output, asking again would repeat its words and its calls.
            case jobs.Failure(too_long=True) if self._desk.thread.forget_half() and not self._kinds:
                self.phase, self.rounds = Phase.READY, self.rounds - 1
            case jobs.Failure():
                self._fail(ServerError(news.code, news.message))

    def _read(self, event: dict[str, Any]) -> None:
        item, index, call = event.get("item"), event.get("output_index"), None
        if event["type"] in ("response.output_item.added", "response.output_item.done"):
            assert item
            is_webhook, read_only = self._toolbox.classify(item)
            self._kinds[index] = is_webhook, item["type"] in CLIENT_CALLS and not read_only
            if event["type"] == "response.output_item.done":
                call = self._keep(item, is_webhook, read_only)
        # A client that saw a webhook's call would try to answer it.
        hidden, acts = self._kinds.get(index, (False, False))
        if self.phase is Phase.STREAMING and not hidden:
            self._feed.add(event, acts, call)
        if event["type"] in jobs.ENDINGS:
            self._conclude(event)

    def _keep(self, item: Item, is_webhook: bool, read_only: bool) -> Call | None:
        """Returns the call that the client is to make, if the item is one."""
        parts = self.exchange.parts
        if item["type"] == "message":
            if text := text_of(item["content"]).strip():
                parts.append(message("assistant", text))
                self._answered = True
        elif item["type"] not in CLIENT_CALLS or item.get("execution") == "server":
            parts.append(Scratch(item))
            # A hosted shell answers its own calls.
            if answered := [one for one in self.calls if one.id == item.get("call_id")]:
                parts[parts.index(answered[0])] = Scratch(answered[0].item)
                self.calls.remove(answered[0])
        elif self.rounds > limits.MAX_TOOL_ROUNDS or len(self.calls) >= limits.MAX_PARALLEL_CALLS:
            reason = (
                f"The backend went beyond {limits.MAX_TOOL_ROUNDS} rounds of tool calls, "
                f"or {limits.MAX_PARALLEL_CALLS} calls in one."
            )
            self._fail(ServerError("tool_loop_limit", reason))
        elif item["status"] == "completed":
            call = Call(item, self.rounds, not is_webhook, read_only)
            self.calls.append(call)
            parts.append(call)
            if item["type"] == "function_call":
                self._check_function(call, item)
            return call if call.by_client else None
        return None

    def _check_function(self, call: Call, shown: Item) -> None:
        # Without its `id`, a backend that stores nothing does not go looking for the item.
        call.item = {name: value for name, value in shown.items() if name not in ("id", "status")}
        try:
            call.item["arguments"] = shown["arguments"].strip() or "{}"
            arguments = msgspec.json.decode(call.item["arguments"], type=dict)
            call.canonical_arguments = msgspec.json.encode(arguments, order="sorted")
        except msgspec.DecodeError, RecursionError:
            # Backends parse the calls in their history, and clients leave such a one unanswered.
            call.item["arguments"], call.failed = "{}", True
            call.answer(_BAD_ARGUMENTS)
        call.original = self._unfinished.get(call.signature)
        if call.failed or call.original:
            # Nobody is to make it.
            shown["status"] = "incomplete"
            call.by_client, call.released, call.read_only = False, True, True

    def _conclude(self, event: dict[str, Any]) -> None:
        if self.calls and event["type"] == "response.completed":
            self.phase = Phase.CALLING
            unanswered = [call for call in self.calls if call.by_client and not call.output]
            if self._resumed and unanswered:
                self._resumed = False
                self._desk.report(outputs_required(unanswered).about(self.event_id))
        elif self._answered and not self.calls:
            self.phase = Phase.OVER
        elif event["type"] == "response.incomplete":
            reason = "The backend was cut short before it answered. Raise max_output_tokens."
            self._fail(ServerError("backend_failed", reason))
        elif self.rounds == 1 or self._tool_failed:
            self._fail(ServerError("backend_failed", "The backend gave no answer."))
        else:
            self.phase = Phase.OVER

    def _see_to_calls(self) -> None:
        for call in self.calls:
            call.follow_original()
            may_leave = call.read_only or (self.final and self._desk.may_act)
            if may_leave and not (call.by_client or call.released):
                self._toolbox.invoke(call, self.delegation, self._tell_of_webhook)
        by_client = any(call.by_client for call in self.calls)
        only_ends = all(self._toolbox.is_end_call(one.item) and one.output for one in self.calls)
        if only_ends and self._answered and not any(call.failed for call in self.calls):
            # The goodbye came with the call, and another response would say it again.
            self.phase = Phase.OVER
        elif all(call.output for call in self.calls) and (self._resumed or not by_client):
            self._tool_failed = any(call.failed for call in self.calls)
            self._after_webhooks = not by_client
            self.exchange.parts += self._addenda
            self.phase, self._addenda, self._response_id = Phase.READY, [], new_id("resp")

    def _tell_of_webhook(self, event: ToolCalled) -> None:
        if self.delegation.outcome:
            self._desk.tell(event)
        else:
            self._feed.add(event)

    def _fail(self, error: ProtocolError) -> None:
        self._desk.drop(self._job)
        self._feed.withhold_calls()
        self.phase, self._error = Phase.OVER, error.about(self.event_id)


def outputs_required(calls: list[Call]) -> ProtocolError:
    are_functions = all(call.item["type"] == "function_call" for call in calls)
    code: Code = "function_call_outputs_required" if are_functions else "tool_outputs_required"
    return ProtocolError(code, f"These calls have no output yet: {', '.join(c.id for c in calls)}.")
