"""Context that the client appends, from the command to its acknowledgement."""

from typing import NamedTuple, cast

from antiphon.api.conversation.allowance import Allowance
from antiphon.api.conversation.journal import Journal, Withdrawn
from antiphon.api.protocol import limits
from antiphon.api.protocol.client_events import ContextAppend
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.server_events import AppendedType, ContextAppended
from antiphon.inference.link.entries import Context
from antiphon.inference.link.messages import Applied, Rejected


class _Pending(NamedTuple):
    event: ContextAppend
    context: Context
    start_ms: int


def _rule_chars(context: Context) -> int:
    return len(context.text) if context.kind == "instructions" else 0


class Appends:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._pending: dict[int, _Pending] = {}
        self._allowance = Allowance(limits.MAX_APPENDS)
        self._rules = self._rule_chars = 0

    @property
    def has_pending(self) -> bool:
        return bool(self._pending)

    def add(self, event: ContextAppend, context: Context, now_ms: int) -> int:
        """Returns the number of the new journal entry."""
        if len(self._pending) >= limits.MAX_PENDING_APPENDS:
            message = f"{limits.MAX_PENDING_APPENDS} appends already await their acknowledgement."
            raise ProtocolError("context_limit_exceeded", message)
        is_rule = context.kind == "instructions"
        if is_rule and self._rules >= limits.MAX_APPENDS:
            message = f"A session takes at most {limits.MAX_APPENDS} appended rules."
            raise ProtocolError("context_limit_exceeded", message)
        # Every rule goes to each worker that takes the session up, in one message.
        if self._rule_chars + _rule_chars(context) > limits.MAX_INSTRUCTIONS_CHARS:
            message = (
                f"A session takes {limits.MAX_INSTRUCTIONS_CHARS} characters of appended rules."
            )
            raise ProtocolError("context_limit_exceeded", message, "content")
        if not self._allowance.take(1, now_ms):
            message = f"A session takes at most {limits.MAX_APPENDS} appends in each hour."
            raise ProtocolError("context_limit_exceeded", message)
        self._rule_chars += _rule_chars(context)
        number = self._journal.add(context)
        self._pending[number] = _Pending(event, context, now_ms)
        self._rules += is_rule
        return number

    def settle(self, note: Applied | Rejected, now_ms: int) -> ContextAppended | ProtocolError:
        event, context, start_ms = self._pending.pop(note.number)
        if isinstance(note, Applied):
            return ContextAppended(
                type=cast(AppendedType, f"{event.type}ed"),
                client_event_id=event.event_id,
                start_ms=start_ms,
                end_ms=max(start_ms, now_ms),
            )
        self._rule_chars -= _rule_chars(context)
        self._journal.add(Withdrawn(note.number))
        error = ProtocolError("context_limit_exceeded", note.message, "content")
        return error.about(event.event_id)

    def abandon(self) -> list[ProtocolError]:
        message = "The session closed before the model took in this append."
        pending, self._pending = self._pending, {}
        return [
            ProtocolError("context_injection_incomplete", message).about(event.event_id)
            for event, _, _ in pending.values()
        ]
