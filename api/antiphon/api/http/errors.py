"""HTTP errors, in the official shape."""

import logging

from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse

from antiphon.api.protocol.errors import Code, ProtocolError, QuotaError, ServerError, excerpt
from antiphon.api.store.database import first_line

log = logging.getLogger(__name__)

FAULTS = (ProtocolError, HTTPException, SQLAlchemyError, ClientDisconnect, Exception)
_STATUSES: dict[Code, int] = {
    "invalid_api_key": 401,
    "account_deactivated": 403,
    "insufficient_permissions": 403,
    "invalid_resume_token": 403,
    "origin_not_allowed": 403,
    "safety_identifier_blocked": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "billing_conflict": 409,
    "key_retired": 409,
    "project_archived": 409,
    "project_exists": 409,
    "rollout_conflict": 409,
    "session_active": 409,
    "session_closed": 409,
    "session_not_resumable": 409,
    "session_not_stored": 409,
    "too_many_endpoints": 409,
    "too_many_sidebands": 409,
    "too_many_tools": 409,
    "tool_call_closed": 409,
    "tool_exists": 409,
    "billing_hard_limit_reached": 429,
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
    "engine_failed": 500,
    "internal_error": 500,
    "stripe_failed": 502,
    "webhook_failed": 502,
    "server_at_capacity": 503,
    "server_shutting_down": 503,
    "server_unavailable": 503,
    "worker_lost": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


async def error_response(connection: HTTPConnection, fault: Exception) -> JSONResponse:
    """Starlette's handler for every exception. On a WebSocket it refuses the upgrade."""
    headers: dict[str, str] = {}
    error: ProtocolError
    match fault:
        case QuotaError():
            error, headers["Retry-After"] = fault, str(fault.retry_after_s)
            if fault.code != "rate_limit_exceeded":
                # The official SDKs would otherwise try again at once.
                headers["X-Should-Retry"] = "false"
        case ProtocolError():
            error = fault
        case HTTPException(status_code=405):
            error = ProtocolError("method_not_allowed", "This route does not take that method.")
            headers |= fault.headers or {}
        case HTTPException(status_code=404):
            path = excerpt(connection.scope["path"])
            error = ProtocolError("not_found", f"There is no route '{path}'.")
        case SQLAlchemyError():
            log.warning("The database failed: %s", first_line(fault))
            error = ServerError("server_unavailable", "The database failed. Try again shortly.")
        case _:
            error = ServerError("internal_error", "The server failed on this request.")
    status = _STATUSES.get(error.code, 400)
    body = error.body().model_dump(exclude={"client_event_id"})
    return JSONResponse({"error": body}, status, headers | _HEADERS.get(status, {}))
