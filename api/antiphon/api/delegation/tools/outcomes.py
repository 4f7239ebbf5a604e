"""What the backend is told. A failure says whether the tool may have acted, and names no URL."""

from contextlib import suppress
from typing import Any

import msgspec

from antiphon.api.delegation.tools import limits
from antiphon.api.delegation.tools.addresses import ALLOW_VARIABLE
from antiphon.api.delegation.tools.interface import Fault, Outcome
from antiphon.api.delegation.tools.requests import PostResult
from antiphon.api.delegation.tools.sender import Reply

UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


def not_called(fault: Fault, reason: str) -> Outcome:
    return Outcome.of_fault(fault, f"The tool was not called: {reason}.")


def uncertain(fault: Fault, what: str) -> Outcome:
    return Outcome.of_fault(fault, f"{what}. Whether it took effect is not known.")


NOT_ALLOWED = not_called(
    "address_not_allowed", f"its address is neither public nor in {ALLOW_VARIABLE}"
)
BROKEN = uncertain("connection_failed", "The connection to the tool broke")
TIMED_OUT = uncertain("timeout", "The tool did not answer in time")
INTERRUPTED = uncertain("interrupted", "The server was interrupted while the tool ran")
FORGOTTEN = Outcome.of_fault("interrupted", "This call was made before, and its result is gone.")


def of_value(value: Any) -> Outcome:
    return Outcome(msgspec.json.encode(value).decode())


def of_posted(result: PostResult) -> Outcome:
    if result.error is not None:
        return Outcome.of_fault("tool_failed", "The tool failed.", details=result.error)
    return of_value(result.output)


def of_reply(reply: Reply) -> Outcome:
    """For any status but 202."""
    status, body = reply.status, reply.body
    if status == 204:
        return of_value({"status": "done"})
    if 300 <= status < 400:
        return Outcome.of_fault("http_error", f"The tool's redirect ({status}) is not followed.")
    if 400 <= status < 500:
        message = f"The tool refused the call (HTTP {status})."
        return Outcome.of_fault("http_error", message, **_details(body))
    if status >= 500:
        # Its body is left out: it is more often a stack trace than something to tell a caller.
        return uncertain("http_error", f"The tool failed (HTTP {status})")
    if body is None:
        return uncertain("reply_too_large", f"The reply is over {limits.MAX_REPLY_BYTES} bytes")
    try:
        msgspec.json.decode(body)
    except UNREADABLE:
        return uncertain("invalid_reply", "The tool's reply is not JSON")
    # Not encoded anew, which would turn 19.90 into 19.9.
    return Outcome(body.decode().strip())


def _details(body: bytes | None) -> dict[str, Any]:
    if body and len(body) <= limits.MAX_DETAILS_BYTES:
        with suppress(*UNREADABLE):
            return {"details": msgspec.json.decode(body)}
    return {}
