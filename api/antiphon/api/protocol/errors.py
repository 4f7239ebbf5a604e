"""Every error that a client can get, over WebSocket or HTTP."""

from typing import Literal, Self, cast

from pydantic import BaseModel

type RequestCode = Literal[
    "account_deactivated",
    "billing_conflict",
    "billing_hard_limit_reached",
    "connection_replaced",
    "content_flagged",
    "context_injection_incomplete",
    "context_limit_exceeded",
    "delegation_timeout",
    "event_not_allowed",
    "fixture_active",
    "forbidden",
    "function_call_outputs_required",
    "handshake_failed",
    "immutable_field_update",
    "input_audio_overflow",
    "insufficient_permissions",
    "insufficient_quota",
    "invalid_api_key",
    "invalid_audio",
    "invalid_json",
    "invalid_offer",
    "invalid_resume_token",
    "invalid_value",
    "key_retired",
    "message_too_large",
    "method_not_allowed",
    "missing_required_parameter",
    "model_not_found",
    "not_found",
    "origin_not_allowed",
    "peer_timeout",
    "project_archived",
    "project_exists",
    "rate_limit_exceeded",
    "rollout_conflict",
    "safety_identifier_blocked",
    "session_active",
    "session_already_started",
    "session_closed",
    "session_expired",
    "session_idle",
    "session_not_resumable",
    "session_not_started",
    "session_not_stored",
    "slow_client",
    "start_timeout",
    "too_many_delegations",
    "too_many_endpoints",
    "too_many_sidebands",
    "too_many_tools",
    "tool_call_closed",
    "tool_exists",
    "tool_outputs_required",
    "unknown_event",
    "unknown_parameter",
    "unsupported_feature",
]
type ServerCode = Literal[
    "backend_failed",
    "backend_not_configured",
    "backend_rate_limited",
    "backend_rejected",
    "backend_timeout",
    "backend_unavailable",
    "engine_failed",
    "internal_error",
    "moderation_unavailable",
    "server_at_capacity",
    "server_shutting_down",
    "server_unavailable",
    "session_storage_failed",
    "stripe_failed",
    "tool_loop_limit",
    "webhook_failed",
    "worker_lost",
]
type Code = RequestCode | ServerCode


class ErrorBody(BaseModel):
    type: Literal["invalid_request_error", "server_error"]
    code: Code
    message: str
    param: str | None = None
    client_event_id: str | None = None

    def error(self) -> ProtocolError:
        if self.type == "server_error":
            return ServerError(cast(ServerCode, self.code), self.message)
        return ProtocolError(self.code, self.message, self.param)


class ProtocolError(Exception):
    """The client asked for something that it cannot have."""

    error_type: Literal["invalid_request_error", "server_error"] = "invalid_request_error"

    def __init__(self, code: Code, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code, self.param = code, param
        self.client_event_id: str | None = None

    def about(self, client_event_id: str | None) -> Self:
        """Names the command that caused it."""
        self.client_event_id = client_event_id
        return self

    def body(self) -> ErrorBody:
        return ErrorBody(
            type=self.error_type,
            code=self.code,
            message=str(self),
            param=self.param,
            client_event_id=self.client_event_id,
        )


class ServerError(ProtocolError):
    """The request was good, and the server could not serve it."""

    error_type = "server_error"

    def __init__(self, code: ServerCode, message: str) -> None:
        super().__init__(code, message)


class QuotaError(ProtocolError):
    """A quota is used up, for about `retry_after_s`."""

    def __init__(self, code: RequestCode, message: str, retry_after_s: int) -> None:
        super().__init__(code, message)
        self.retry_after_s = retry_after_s


def binary_message() -> ProtocolError:
    return ProtocolError("invalid_json", "Events are JSON, sent as text. This was binary.")


def slow_client() -> ProtocolError:
    return ProtocolError("slow_client", "The client stopped reading the server's events.")


def shutting_down() -> ServerError:
    return ServerError("server_shutting_down", "The server is shutting down.")


def blocked() -> ProtocolError:
    message = "The operator has blocked this safety_identifier."
    return ProtocolError("safety_identifier_blocked", message, "session.safety_identifier")


def connection_replaced() -> ProtocolError:
    return ProtocolError("connection_replaced", "The session was resumed on another connection.")


def session_failed() -> ServerError:
    return ServerError("internal_error", "The server failed on this session.")


def too_many_connections() -> ServerError:
    return ServerError("server_at_capacity", "Too many connections. Try again later.")


def no_time() -> ServerError:
    message = "Another call would make the audio of running ones late. Try again later."
    return ServerError("server_at_capacity", message)


def excerpt(text: str) -> str:
    """A client's text, short enough to quote in an error."""
    return text if len(text) <= 80 else f"{text[:80]}..."
