"""Passes a request on to the gateway that has its session, which checks its credential again."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar

import httpx2
from sqlalchemy.exc import SQLAlchemyError
from starlette.responses import StreamingResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from antiphon.api.fleet import handover, leases
from antiphon.api.fleet.addresses import CONNECT_TIMEOUT_S
from antiphon.api.fleet.bridge import BRIDGE_ID, Crossing
from antiphon.api.fleet.roster import Roster
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.store.database import Database
from antiphon.inference.link.tls import client_context

# A request that has it is never passed on again.
_MARK = b"antiphon-forwarded", b"1"
_OF_ONE_HOP = b"connection", b"content-length", b"expect", b"keep-alive", b"transfer-encoding"
# Longer than the other gateway takes to start a session.
_ANSWER_TIMEOUT_S = 15

_own_id = ContextVar[str | None]("own_id", default=None)


class _Elsewhere(Exception):
    def __init__(self, gateway_id: str) -> None:
        self.gateway_id = gateway_id


def refer_to(gateway_id: str) -> None:
    """Leaves the request to that gateway, unless it is this one or cannot be reached.

    Call it before the route has changed anything, since the route may then be run again.
    """
    if _own_id.get() not in (None, gateway_id):
        raise _Elsewhere(gateway_id)


class Forwarding:
    def __init__(self, app: ASGIApp, roster: Roster, database: Database) -> None:
        self._app, self._roster, self._database = app, roster, database
        # A bare transport has no cookies to mix up, and takes no proxy from the environment.
        self._transport = httpx2.AsyncHTTPTransport(
            verify=client_context(roster.link_secret),
            limits=httpx2.Limits(max_connections=1_024, max_keepalive_connections=0),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        read: list[Message] = []

        async def remember() -> Message:
            read.append(message := await receive())
            return message

        async def repeat() -> Message:
            return read.pop(0) if read else await receive()

        try:
            with _own_id.set(None if _MARK in scope["headers"] else self._roster.gateway_id):
                await self._app(scope, remember, send)
            return
        except _Elsewhere as elsewhere:
            address = await self._address_of(elsewhere.gateway_id)
        if address and scope["type"] == "websocket":
            with suppress(OSError):
                await self._pass_socket(WebSocket(scope, receive, send), address)
                return
        elif address and (answer := await self._ask(scope, read, address)):
            try:
                response = StreamingResponse(answer.aiter_raw(), answer.status_code)
                response.raw_headers = [
                    (name.lower(), value)
                    for name, value in answer.headers.raw
                    if name.lower() not in (b"connection", b"date", b"transfer-encoding")
                ]
                await response(scope, receive, send)
                return
            finally:
                await answer.aclose()
        with _own_id.set(None):
            await self._app(scope, repeat, send)

    async def _address_of(self, gateway_id: str) -> str | None:
        with suppress(SQLAlchemyError):
            if lease := await asyncio.to_thread(leases.find, self._database, "gateway", gateway_id):
                return lease.address
        return None

    async def _ask(self, scope: Scope, read: list[Message], address: str) -> httpx2.Response | None:
        timeout = httpx2.Timeout(_ANSWER_TIMEOUT_S, connect=CONNECT_TIMEOUT_S)
        request = httpx2.Request(
            scope["method"],
            f"https://{address}",
            headers=[*(one for one in scope["headers"] if one[0] not in _OF_ONE_HOP), _MARK],
            content=b"".join(message.get("body", b"") for message in read),
            extensions={"timeout": timeout.as_dict(), "target": _target(scope)},
        )
        with suppress(httpx2.TransportError, OSError):
            return await self._transport.handle_async_request(request)
        return None

    async def _pass_socket(self, websocket: WebSocket, address: str) -> None:
        scope, upgrade = websocket.scope, Upgrade.of(websocket)
        headers = (b"%b: %b" % (name, value) for name, value in (*scope["headers"], _MARK))
        request = b"\r\n".join([b"GET %b HTTP/1.1" % _target(scope), *headers, b"", b""])
        path = self._roster.handover_path(BRIDGE_ID)
        await handover.give(path, upgrade.descriptor(), Crossing(address, request))
        upgrade.let_go()


def _target(scope: Scope) -> bytes:
    return b"?".join(filter(None, [scope["raw_path"], scope["query_string"]]))
