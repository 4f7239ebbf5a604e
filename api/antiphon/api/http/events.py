"""The routes of event webhooks. Those of endpoints are OpenAI's, and the log is our own."""

import asyncio
import secrets
import time
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.accounts.events import requests
from antiphon.api.accounts.events.announce import EVENT_TYPES
from antiphon.api.accounts.events.samples import sample
from antiphon.api.conversation.journal import Caller
from antiphon.api.delegation.tools.addresses import check_address
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials, scope_for
from antiphon.api.http.gateway import Gateway
from antiphon.api.http.paging import page, page_of_all, paging
from antiphon.api.outbox.queue import SEND_TIMEOUT_S, TIMED_OUT
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.store.account_tables import EndpointRow, OutboxRow

ENDPOINTS, DELIVERIES = "/v1/webhook_endpoints", "/v1/webhook_deliveries"
_ENDPOINT_FIELDS = ("name", "url", "event_types", "created_at", "updated_at")
_FILTERS = {"endpoint_id": "lane", "status": "status"}
_STATUSES = ("pending", "delivered", "failed")


def event_routes(gateway: Gateway, credentials: Credentials) -> list[Route]:
    registry = gateway.endpoints

    async def who(request: Request) -> Caller:
        return await credentials.key(request, scope_for(request, "webhooks:read", "webhooks:write"))

    async def fields[M: requests.ChangeEndpoint](request: Request, model: type[M]) -> M:
        check_address((given := await read_body(request, model)).url, gateway.tools.sender.reach)
        return given

    async def event_types(request: Request) -> Response:
        await who(request)
        return JSONResponse({"object": "list", "data": EVENT_TYPES})

    async def endpoints(request: Request) -> Response:
        caller = await who(request)
        if request.method == "POST":
            new = await fields(request, requests.CreateEndpoint)
            return _with_secret(*await asyncio.to_thread(registry.create, caller, new), 201)
        return page_of_all(request, map(_endpoint, await asyncio.to_thread(registry.all, caller)))

    async def endpoint(request: Request) -> Response:
        which = await who(request), request.path_params["id"]
        if request.method == "DELETE":
            await asyncio.to_thread(registry.delete, *which)
            gone = {"id": which[1], "object": "webhook_endpoint.deleted", "deleted": True}
            return JSONResponse(gone)
        if request.method in ("POST", "PATCH"):
            change = await fields(request, requests.ChangeEndpoint)
            return JSONResponse(_endpoint(await asyncio.to_thread(registry.change, *which, change)))
        return JSONResponse(_endpoint(await asyncio.to_thread(registry.get, *which)))

    async def rotate_secret(request: Request) -> Response:
        which = await who(request), request.path_params["id"]
        body = await read_body(request, requests.RotateSecret, optional=True)
        keep_old = body.keep_old_secret_active_for_24_hours
        return _with_secret(*await asyncio.to_thread(registry.rotate, *which, keep_old), 200)

    async def test(request: Request) -> Response:
        caller = await who(request)
        row = await asyncio.to_thread(registry.get, caller, request.path_params["id"])
        kind = (await read_body(request, requests.SendSample)).event_type
        event, webhook_id = sample(kind, caller, time.time()), f"wh_{secrets.token_hex(16)}"
        try:
            async with asyncio.timeout(SEND_TIMEOUT_S):
                result = await gateway.poster.post(row.id, webhook_id, event)
        except TimeoutError:
            result = TIMED_OUT
        if result.http_status is None:
            raise ServerError("webhook_failed", str(result.error))
        about = {"object": "webhook_endpoint.test", "webhook_endpoint_id": row.id}
        outcome = {"event_type": kind, "status_code": result.http_status, "success": True}
        return JSONResponse(about | outcome)

    async def deliveries(request: Request) -> Response:
        caller, query = await who(request), request.query_params
        limit, after = paging(request, *_FILTERS)
        if query.get("status", "pending") not in _STATUSES:
            message = f"'status' must be one of {', '.join(_STATUSES)}."
            raise ProtocolError("invalid_value", message, "status")
        filters = {column: query[name] for name, column in _FILTERS.items() if name in query}
        rows = await asyncio.to_thread(registry.deliveries, caller, filters, after, limit + 1)
        return page([_delivery(row) for row in rows], limit)

    async def delivery(request: Request) -> Response:
        which = await who(request), request.path_params["id"]
        return JSONResponse(_delivery(await asyncio.to_thread(registry.delivery, *which)))

    async def redeliver(request: Request) -> Response:
        which = await who(request), request.path_params["id"]
        return JSONResponse(_delivery(await asyncio.to_thread(registry.redeliver, *which)), 202)

    return [
        Route("/v1/webhook_event_types", event_types),
        Route(ENDPOINTS, endpoints, methods=["GET", "POST"]),
        Route(ENDPOINTS + "/{id}", endpoint, methods=["GET", "POST", "PATCH", "DELETE"]),
        Route(ENDPOINTS + "/{id}/rotate_secret", rotate_secret, methods=["POST"]),
        Route(ENDPOINTS + "/{id}/test", test, methods=["POST"]),
        Route(DELIVERIES, deliveries),
        Route(DELIVERIES + "/{id}", delivery),
        Route(DELIVERIES + "/{id}/redeliver", redeliver, methods=["POST"]),
    ]


def _endpoint(row: EndpointRow) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in _ENDPOINT_FIELDS}
    hint = {"signing_secret_hint": f"whsec_...{row.hint}"}
    return {"id": row.id, "object": "webhook_endpoint"} | fields | hint


def _with_secret(row: EndpointRow, secret: str, status: int) -> Response:
    body = _endpoint(row) | {"signing_secret": secret}
    return JSONResponse(body, status, {"Cache-Control": "no-store"})


def _delivery(row: OutboxRow) -> dict[str, Any]:
    return {
        "id": row.id,
        "object": "webhook_delivery",
        "endpoint_id": row.lane,
        "status": row.status,
        "created_at": row.created_unix_ms // 1000,
        "next_attempt_at": row.due_unix_ms and row.due_unix_ms // 1000,
        "event": row.payload,
        "attempts": row.log,
    }
