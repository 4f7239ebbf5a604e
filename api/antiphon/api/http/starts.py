"""The routes by which a client gets into a session."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.websockets import WebSocket
from websockets.frames import CloseCode

from antiphon.api.accounts import client_secrets
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet.control import Handover
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import SUBPROTOCOL, Credentials, spent_secret, uses_subprotocol
from antiphon.api.http.gateway import Gateway, no_session
from antiphon.api.http.signalling import Signalling
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.media.preferences import preferences_for
from antiphon.api.media.webrtc.negotiation import Offer
from antiphon.api.protocol import limits, requests
from antiphon.api.protocol.config import SessionConfig, check_agreement
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.protocol.forks import format_on_webrtc
from antiphon.api.protocol.names import resolve_model, resolve_voice
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import ErrorEvent
from antiphon.api.safety.blocks import refuse_blocked
from antiphon.api.store.tables import ClientSecret, SessionRow


class Starts:
    def __init__(self, gateway: Gateway, credentials: Credentials, signalling: Signalling) -> None:
        self._gateway, self._credentials, self._signalling = gateway, credentials, signalling

    async def own_session(self, request: Request) -> SessionRow:
        """The session in the path, for its project's key or for the secret that started it."""
        holder = await self._credentials.key_or_secret(request)
        return await self.session_of(holder, request.path_params["id"])

    async def session_of(self, holder: Caller | ClientSecret, session_id: str) -> SessionRow:
        if isinstance(holder, ClientSecret) and holder.session_id != session_id:
            raise no_session(session_id)
        return await self._gateway.session(holder.project_id, session_id)

    async def create_secret(self, request: Request) -> Response:
        caller = await self._credentials.key_or_playground(request)
        body = await read_body(request, requests.CreateSecret)
        # The key's holder should hear of a wrong name, and not the browser later.
        model = resolve_model(body.session.model, self._gateway.roster.models)
        if offer := (await self._gateway.offers()).get(model):
            resolve_voice(body.session.audio.output.voice, offer.voices)
            preferences_for(body.session, model, offer)
        database = self._gateway.database
        await refuse_blocked(database, caller.project_id, body.session.safety_identifier)
        config, lifetime_s = body.session.portable(), body.expires_after.seconds
        value, row = await asyncio.to_thread(
            client_secrets.create, database, caller, config, lifetime_s
        )
        shown = body.session.without_secrets().model_dump(exclude_none=True)
        return created({"value": value, "expires_at": row.expires_at, "session": shown})

    async def create_ticket(self, request: Request) -> Response:
        secret = await self._credentials.secret(request)
        offer = offer_in(await read_body(request, requests.Negotiate))
        ticket = await self._signalling.issue_ticket(secret, offer)
        about = {"ticket": ticket.id, "expires_at": ticket.expires_at}
        return created(about | transport_of(ticket.answer))

    async def create_session(self, request: Request) -> Response:
        holder = await self._credentials.key_or_secret(request)
        body = await read_body(request, requests.CreateSession)
        offer, race = offer_in(body), {}
        if isinstance(holder, Caller):
            answered = await self._signalling.start_with_key(holder, _own_config(body), offer)
        else:
            if body.session:
                check_agreement(body.session, SessionConfig.model_validate(holder.config))
            redeemed = None
            if body.ticket is not None:
                redeemed = await self._signalling.redeem(holder, body.ticket)
                race = {"ticket_used": redeemed is not None}
            answered = redeemed or await self._signalling.start_with_secret(holder, offer)
        return created({"session": {"id": answered.session_id}} | transport_of(answered.sdp) | race)

    async def restart_ice(self, request: Request) -> Response:
        row = await self.own_session(request)
        offer = offer_in(await read_body(request, requests.Negotiate))
        return JSONResponse(transport_of(await self._signalling.restart_ice(row, offer)))

    async def connect(
        self, websocket: WebSocket, resume: Callable[[WebSocket], Awaitable[None]]
    ) -> None:
        try:
            await (resume if "resume" in websocket.query_params else self._connect)(websocket)
        except ProtocolError as error:
            if not uses_subprotocol(websocket):
                raise
            # A browser hides the answer to a failed upgrade from its page.
            await websocket.accept(SUBPROTOCOL)
            await websocket.send_text(ErrorEvent(error=error.body()).encode().decode())
            passing = isinstance(error, ServerError) or error.code == "rate_limit_exceeded"
            Upgrade.of(websocket).transport.resume_reading()
            await websocket.close(
                CloseCode.TRY_AGAIN_LATER if passing else CloseCode.POLICY_VIOLATION
            )

    async def attach(self, websocket: WebSocket) -> None:
        caller, gateway = await self._credentials.key(websocket, "calls"), self._gateway
        row = await gateway.session(caller.project_id, websocket.path_params["id"])
        owner, found = await gateway.running(row)
        if found.sidebands >= limits.MAX_SIDEBANDS:
            message = f"A session takes at most {limits.MAX_SIDEBANDS} sidebands."
            raise ProtocolError("too_many_sidebands", message)
        upgrade = Upgrade.of(websocket)
        given = Handover(caller, upgrade.acceptance(None), Via.SIDEBAND, row.id)
        await gateway.hand_over(upgrade, given, owner)

    async def _connect(self, websocket: WebSocket) -> None:
        holder, gateway = await self._credentials.key_or_secret(websocket), self._gateway
        upgrade = Upgrade.of(websocket)
        response = upgrade.acceptance(SUBPROTOCOL if uses_subprotocol(websocket) else None)
        if isinstance(holder, Caller):
            await gateway.open_socket(upgrade, holder, response)
            return
        if (session_id := websocket.query_params.get("fallback")) is None:
            owner = await self._signalling.start_for_socket(holder)
        elif session_id == holder.session_id:
            owner, found = await gateway.running(
                await gateway.session(holder.project_id, session_id)
            )
            if found.connected:
                raise spent_secret()
        else:
            raise no_session(session_id)
        caller = Caller(holder.project_id, holder.key_id)
        given = Handover(caller, response, Via.FRONTEND_SOCKET, holder.session_id)
        await gateway.hand_over(upgrade, given, owner)


def offer_in(body: requests.Negotiate) -> Offer:
    return Offer(body.transport.sdp, body.transport.dcid)


def _own_config(body: requests.CreateSession) -> dict[str, Any]:
    if body.session is None:
        raise ProtocolError("missing_required_parameter", "'session' is required.", "session")
    if body.ticket is not None:
        message = "A ticket goes with the client secret that it was made for."
        raise ProtocolError("invalid_value", message, "ticket")
    if "format" in body.session.audio.model_fields_set:
        raise format_on_webrtc()
    return body.session.portable()


def transport_of(answer: str) -> dict[str, Any]:
    return {"transport": {"type": "webrtc", "sdp": answer}}


def created(body: dict[str, Any]) -> Response:
    return JSONResponse(body, 201, {"Cache-Control": "no-store"})
