"""The routes of tool webhooks, and of the record of their calls."""

import asyncio
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.delegation.tools import outcomes, requests
from antiphon.api.delegation.tools.addresses import check_address
from antiphon.api.delegation.tools.webhooks import Webhooks
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials, scope_for
from antiphon.api.http.paging import page, page_of_all, paging
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.tables import ToolCallRow, ToolRow

_TOOL_FIELDS = (*requests.CreateTool.model_fields, "previous_secret_expires_at", "updated_at")
_CALL_FIELDS = ("session_id", "delegation_id", "tool_id", "name", "status", "attempts")
_CALL_FILTERS = ("session_id", "tool_id", "status")


def tool_routes(webhooks: Webhooks, credentials: Credentials) -> list[Route]:
    registry, records = webhooks.registry, webhooks.records

    async def project(request: Request) -> str:
        scope = scope_for(request, "tools:read", "tools:write")
        return (await credentials.key(request, scope)).project_id

    async def check(fields: requests.CreateTool | requests.ChangeTool) -> None:
        check_address(fields.url, webhooks.sender.reach)
        if fields.parameters and (faults := await webhooks.schemas.faults(fields.parameters)):
            message = f"'parameters' is not a usable JSON Schema: {faults}"
            raise ProtocolError("invalid_value", message, "parameters")

    async def tools(request: Request) -> Response:
        project_id = await project(request)
        if request.method == "POST":
            await check(fields := await read_body(request, requests.CreateTool))
            return _with_secret(*await asyncio.to_thread(registry.create, project_id, fields), 201)
        return page_of_all(request, map(_tool, await asyncio.to_thread(registry.all, project_id)))

    async def tool(request: Request) -> Response:
        which = await project(request), request.path_params["id"]
        if request.method == "DELETE":
            await asyncio.to_thread(registry.delete, *which)
            return JSONResponse({"id": which[1], "object": "tool", "deleted": True})
        if request.method in ("POST", "PATCH"):
            await check(fields := await read_body(request, requests.ChangeTool))
            return JSONResponse(_tool(await asyncio.to_thread(registry.change, *which, fields)))
        return JSONResponse(_tool(await asyncio.to_thread(registry.get, *which)))

    async def rotate_secret(request: Request) -> Response:
        which = await project(request), request.path_params["id"]
        overlap_s = (await read_body(request, requests.RotateSecret, optional=True)).overlap_s
        return _with_secret(*await asyncio.to_thread(registry.rotate, *which, overlap_s), 200)

    async def calls(request: Request) -> Response:
        project_id, query = await project(request), request.query_params
        limit, after = paging(request, *_CALL_FILTERS)
        filters = {name: query[name] for name in _CALL_FILTERS if name in query}
        rows = await asyncio.to_thread(records.page, project_id, filters, after, limit + 1)
        return page([_call(row) for row in rows], limit)

    async def call(request: Request) -> Response:
        which = await project(request), request.path_params["id"]
        return JSONResponse(_call(await asyncio.to_thread(records.get, *which)))

    async def post_result(request: Request) -> Response:
        which = await project(request), request.path_params["id"]
        outcome = outcomes.of_posted(await read_body(request, requests.PostResult))
        return JSONResponse(_call(await webhooks.post_result(*which, outcome)))

    return [
        Route("/v1/tools", tools, methods=["GET", "POST"]),
        Route("/v1/tools/{id}", tool, methods=["GET", "POST", "PATCH", "DELETE"]),
        Route("/v1/tools/{id}/rotate_secret", rotate_secret, methods=["POST"]),
        Route("/v1/tool_calls", calls),
        Route("/v1/tool_calls/{id}", call),
        Route("/v1/tool_calls/{id}/result", post_result, methods=["POST"]),
    ]


def _tool(row: ToolRow) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in _TOOL_FIELDS}
    return {"id": row.id, "object": "tool", "created_at": row.created_at, **fields}


def _with_secret(row: ToolRow, secret: str, status: int) -> Response:
    return JSONResponse(_tool(row) | {"secret": secret}, status, {"Cache-Control": "no-store"})


def _call(row: ToolCallRow) -> dict[str, Any]:
    finished_ms = row.finished_unix_ms
    return {
        "id": row.id,
        "object": "tool_call",
        "created_at": row.created_unix_ms // 1000,
        **{name: getattr(row, name) for name in _CALL_FIELDS},
        "http_status": row.http_status,
        "error_code": row.fault,
        "arguments": row.arguments,
        "output": row.output if row.kept else None,
        "deadline_at": row.deadline_unix_ms // 1000,
        "duration_ms": finished_ms and finished_ms - row.created_unix_ms,
    }
