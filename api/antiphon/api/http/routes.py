"""The routes."""

from collections.abc import Awaitable, Callable
from typing import NoReturn

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.api.http.errors import FAULTS, error_response
from antiphon.api.http.gateway import Gateway
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.store.tables import SessionRow

SESSIONS = "/v1/live/sessions"
SESSION = SESSIONS + "/{id}"


def create_app(gateway: Gateway) -> Starlette:
    async def live(request: Request) -> Response:
        return JSONResponse({"status": "live"})

    async def ready(request: Request) -> Response:
        if not await gateway.is_ready():
            message = "No session can start now: the default model is loading, or full."
            raise ServerError("server_unavailable", message)
        return JSONResponse({"status": "ready"})

    async def connect(websocket: WebSocket) -> None:
        await gateway.hand_over(Upgrade.of(websocket), await gateway.authenticate(websocket))

    async def find(request: Request) -> SessionRow:
        return await gateway.session(await gateway.authenticate(request), request.path_params["id"])

    async def retrieve(request: Request) -> Response:
        row = await find(request)
        record = {
            "status": "active" if row.closed_at is None else "closed",
            "created_at": row.created_at,
            "closed_at": row.closed_at,
            "close_reason": row.close_reason,
            "usage": {"seconds": row.usage_s},
        }
        return JSONResponse(row.settings | record)

    async def hang_up(request: Request) -> Response:
        await gateway.hang_up(await find(request))
        return Response()

    def unsupported(message: str) -> Callable[[HTTPConnection], Awaitable[NoReturn]]:
        async def refuse(connection: HTTPConnection) -> NoReturn:
            await gateway.authenticate(connection)
            raise ProtocolError("unsupported_feature", message)

        return refuse

    async def no_route(websocket: WebSocket) -> NoReturn:
        raise HTTPException(404)

    sip = unsupported("SIP is not supported. Connect a telephony gateway by WebSocket.")
    create = unsupported(f"WebRTC and SIP are not supported yet. Open a WebSocket to {SESSIONS}.")
    fork = unsupported("Forking a session is not supported yet.")
    routes = [
        Route("/health/live", live),
        Route("/health/ready", ready),
        WebSocketRoute(SESSIONS, connect),
        Route(SESSIONS, create, methods=["POST"]),
        Route(SESSION, retrieve),
        Route(f"{SESSION}/hangup", hang_up, methods=["POST"]),
        Route(f"{SESSION}/content", unsupported("Recordings are not supported yet.")),
        Route(f"{SESSION}/transcript", unsupported("Stored transcripts are not supported yet.")),
        Route(f"{SESSION}/fork", fork, methods=["POST"]),
        WebSocketRoute(f"{SESSION}/fork", fork),
        WebSocketRoute(f"{SESSION}/attach", unsupported("The sideband is not supported yet.")),
        *(
            Route(f"{SESSION}/{verb}", sip, methods=["POST"])
            for verb in ("accept", "reject", "refer")
        ),
        WebSocketRoute("/{path:path}", no_route),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(FAULTS, error_response))
    app.router.redirect_slashes = False
    return app
