"""HTTP errors, in the official shape."""

import logging

from sqlalchemy.exc import SQLAlchemyError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse

from antiphon.api.protocol.errors import Code, ProtocolError, ServerError, excerpt
from antiphon.api.store.database import first_line

log = logging.getLogger(__name__)

FAULTS = (ProtocolError, HTTPException, SQLAlchemyError, ClientDisconnect, Exception)
_STATUSES: dict[Code, int] = {
    "invalid_api_key": 401,
    "origin_not_allowed": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "session_closed": 409,
    "too_many_sidebands": 409,
    "too_many_tools": 409,
    "tool_call_closed": 409,
    "tool_exists": 409,
    "engine_failed": 500,
    "internal_error": 500,
    "server_at_capacity": 503,
    "server_shutting_down": 503,
    "server_unavailable": 503,
    "worker_lost": 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


async def error_response(connection: HTTPConnection, fault: Exception) -> JSONResponse:
    """Starlette's handler for every exception. On a WebSocket it refuses the upgrade."""
    headers: dict[str, str] = {}
    match fault:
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
