"""What a delegation needs of tool webhooks."""

import json
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

type Fault = Literal[
    "address_not_allowed",
    "connection_failed",
    "http_error",
    "interrupted",
    "invalid_arguments",
    "invalid_reply",
    "reply_too_large",
    "timeout",
    "tool_failed",
    "unavailable",
    "unknown_tool",
]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]
    # It changes nothing, so it may be called before the caller's turn has ended.
    read_only: bool


@dataclass(frozen=True)
class ToolCall:
    """Only `call_id`, `name` and `arguments` come from the model."""

    project_id: str
    session_id: str
    metadata: dict[str, Any]
    delegation_id: str | None
    call_id: str
    name: str
    # As the model wrote them, which may not even be JSON.
    arguments: str
    # The session's `store`. With False, neither the arguments nor the output is kept.
    store: bool | None = None
    # Another gateway may be making this call at the moment.
    rejoined: bool = False


@dataclass(frozen=True)
class Outcome:
    # JSON text, for the backend's `function_call_output`.
    output: str
    fault: Fault | None = None

    @property
    def failed(self) -> bool:
        return self.fault is not None

    @classmethod
    def of_fault(cls, fault: Fault, message: str, **more: object) -> Self:
        error = {"code": fault, "message": message, **more}
        return cls(json.dumps({"error": error}, ensure_ascii=False), fault)


class Tools(Protocol):
    async def registered(self, project_id: str) -> list[Tool]:
        """In order of name, so that a backend's prompt prefix is stable."""

    async def call(self, call: ToolCall) -> Outcome:
        """Returns by the tool's deadline, and never raises.

        The same call made again, even after a restart, gets the first one's outcome and does not
        run twice. Cancelling this only stops the wait: the call ends, and is recorded.
        """
