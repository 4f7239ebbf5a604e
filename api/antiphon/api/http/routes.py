"""The routes."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NoReturn

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from antiphon.api.console.pages import page_routes
from antiphon.api.http.billing import billing_routes
from antiphon.api.http.configurations import configuration_routes
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.errors import FAULTS, error_response
from antiphon.api.http.events import event_routes
from antiphon.api.http.forwarding import Forwarding
from antiphon.api.http.gateway import Gateway
from antiphon.api.http.members import member_routes
from antiphon.api.http.metrics import metrics_route
from antiphon.api.http.organization import organization_routes
from antiphon.api.http.records import Records
from antiphon.api.http.resumes import Resumes
from antiphon.api.http.rollouts import rollout_routes
from antiphon.api.http.safety import block_routes
from antiphon.api.http.sequels import Sequels
from antiphon.api.http.signalling import Signalling
from antiphon.api.http.starts import Starts
from antiphon.api.http.tools import tool_routes
from antiphon.api.http.voices import voice_route
from antiphon.api.protocol.errors import ProtocolError, ServerError

SESSIONS = "/v1/live/sessions"
SESSION = SESSIONS + "/{id}"

# A preflight shows no credential, so it is `Credentials` that keeps API keys out of other pages.
_CORS = Middleware(
    CORSMiddleware,
    allow_origins=["*"],
    allow_methods=["POST"],
    allow_headers=["*"],
    expose_headers=["Retry-After"],
    max_age=7_200,
)


def _for_any_origin(path: str, endpoint: Callable[[Request], Awaitable[Response]]) -> Route:
    async def post_only(request: Request) -> Response:
        if request.method != "POST":
            raise HTTPException(405, headers={"Allow": "POST"})
        return await endpoint(request)

    return Route(path, post_only, methods=["POST", "OPTIONS"], middleware=[_CORS])


def create_app(gateway: Gateway, credentials: Credentials, signalling: Signalling) -> Starlette:
    starts, started_at = Starts(gateway, credentials, signalling), int(time.time())
    resumes = Resumes(gateway)
    records = Records(gateway, credentials, resumes)
    sequels = Sequels(gateway, credentials, signalling, starts, resumes)

    async def live(request: Request) -> Response:
        return JSONResponse({"status": "live"})

    async def ready(request: Request) -> Response:
        if not await gateway.is_ready():
            message = "No session can start now: the default model is loading, or full."
            raise ServerError("server_unavailable", message)
        return JSONResponse({"status": "ready"})

    async def serving(request: Request) -> Response:
        if not gateway.is_serving:
            raise ServerError("server_unavailable", "This gateway is starting or stopping.")
        return JSONResponse({"status": "serving"})

    async def list_models(request: Request) -> Response:
        await credentials.any_key(request)
        has = {
            model: {"voices": list(offer.voices), "languages": offer.languages}
            for model, offer in (await gateway.offers()).items()
        }
        about = {"object": "model", "created": started_at, "owned_by": "antiphon"}
        models = [
            {"id": model, **about, **has.get(model, {"voices": [], "languages": []})}
            for model in gateway.roster.models
        ]
        return JSONResponse({"object": "list", "data": models})

    async def hang_up(request: Request) -> Response:
        await resumes.hang_up(await starts.own_session(request))
        return Response()

    def unsupported(message: str) -> Callable[[HTTPConnection], Awaitable[NoReturn]]:
        async def refuse(connection: HTTPConnection) -> NoReturn:
            await credentials.key(connection, "calls")
            raise ProtocolError("unsupported_feature", message)

        return refuse

    async def no_route(websocket: WebSocket) -> NoReturn:
        raise HTTPException(404)

    sip = unsupported("SIP is not supported. Connect a telephony gateway by WebSocket.")
    routes = [
        Route("/health/live", live),
        Route("/health/ready", ready),
        Route("/health/serving", serving),
        metrics_route(gateway.monitor, credentials),
        Route("/v1/models", list_models),
        voice_route(gateway, credentials),
        Route("/v1/live/client_secrets", starts.create_secret, methods=["POST"]),
        _for_any_origin("/v1/live/tickets", starts.create_ticket),
        WebSocketRoute(SESSIONS, partial(starts.connect, resume=sequels.resume_socket)),
        _for_any_origin(SESSIONS, starts.create_session),
        Route(SESSIONS, records.sessions),
        Route(SESSION, records.session, methods=["GET", "DELETE"]),
        _for_any_origin(f"{SESSION}/hangup", hang_up),
        _for_any_origin(f"{SESSION}/ice_restart", starts.restart_ice),
        _for_any_origin(f"{SESSION}/resume", sequels.resume),
        WebSocketRoute(f"{SESSION}/attach", starts.attach),
        Route(f"{SESSION}/content", records.content),
        Route(f"{SESSION}/transcript", records.transcript),
        Route(f"{SESSION}/activity", records.activity),
        Route(f"{SESSION}/fork", sequels.fork, methods=["POST"]),
        WebSocketRoute(f"{SESSION}/fork", sequels.fork_socket),
        *(
            Route(f"{SESSION}/{verb}", sip, methods=["POST"])
            for verb in ("accept", "reject", "refer")
        ),
        Route("/v1/safety_identifiers/{identifier:path}", records.erase, methods=["DELETE"]),
        *block_routes(gateway.database, credentials),
        *organization_routes(gateway.database, credentials),
        *rollout_routes(gateway.database, credentials),
        *member_routes(gateway.roster, gateway.database, credentials),
        *configuration_routes(gateway.database, credentials),
        *billing_routes(gateway.billing, credentials),
        *event_routes(gateway, credentials),
        *tool_routes(gateway.tools, credentials),
        WebSocketRoute("/{path:path}", no_route),
        *page_routes(),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(FAULTS, error_response))
    app.router.redirect_slashes = False
    if gateway.roster.is_shared:
        app.add_middleware(Forwarding, gateway.roster, gateway.database)
    return app
