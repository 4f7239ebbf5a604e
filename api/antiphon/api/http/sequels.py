"""The routes that go on from an earlier connection or session: resume and fork."""

import asyncio

from starlette.datastructures import QueryParams
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from antiphon.api.conversation.heritage import Heritage
from antiphon.api.conversation.journal import Caller, new_session_id
from antiphon.api.fleet import control
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import SUBPROTOCOL, Credentials, uses_subprotocol
from antiphon.api.http.gateway import Gateway, no_session, unavailable
from antiphon.api.http.resumes import Resumes
from antiphon.api.http.signalling import Answered, Signalling
from antiphon.api.http.starts import Starts, created, offer_in, transport_of
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.protocol import limits, requests
from antiphon.api.protocol.config import SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.permissions import Via
from antiphon.api.records.forks import read_heritage

# A URL would end up in logs, and a browser can set no header on a WebSocket but its subprotocols.
TOKEN_HEADER, _TOKEN_SUBPROTOCOL = "Antiphon-Resume-Token", "antiphon-resume."


class Sequels:
    def __init__(
        self,
        gateway: Gateway,
        credentials: Credentials,
        signalling: Signalling,
        starts: Starts,
        resumes: Resumes,
    ) -> None:
        self._gateway, self._credentials = gateway, credentials
        self._signalling, self._starts = signalling, starts
        self._resumes = resumes

    async def resume(self, request: Request) -> Response:
        row = await self._starts.own_session(request)
        body = await read_body(request, requests.Resume)
        offer = offer_in(body)
        follower = await self._resumes.fetch(row.id, body.token, body.after)
        return _answer(await self._signalling.rejoin(follower, row.id, offer, body.after))

    async def resume_socket(self, websocket: WebSocket) -> None:
        holder = await self._credentials.key_or_secret(websocket)
        row = await self._starts.session_of(holder, websocket.query_params["resume"])
        token, after = _token(websocket), _after(websocket.query_params)
        follower = await self._resumes.fetch(row.id, token, after)
        upgrade = Upgrade.of(websocket)
        response = upgrade.acceptance(SUBPROTOCOL if uses_subprotocol(websocket) else None)
        via = Via.SOCKET if isinstance(holder, Caller) else Via.FRONTEND_SOCKET
        caller = Caller(row.project_id, row.key_id)
        given = control.Handover(caller, response, via, row.id, after=after)
        await self._gateway.hand_over(upgrade, given, follower)

    async def fork(self, request: Request) -> Response:
        caller, heritage = await self._source(request)
        body = await read_body(request, requests.Fork)
        config = body.session.for_webrtc(SessionConfig.model_validate(heritage.settings))
        which = caller, config.portable(), offer_in(body), heritage
        return _answer(await self._signalling.start_with_key(*which))

    async def fork_socket(self, websocket: WebSocket) -> None:
        (caller, heritage), gateway = await self._source(websocket), self._gateway
        upgrade, session_id = Upgrade.of(websocket), new_session_id()
        async with gateway.warden.admission(session_id, caller) as grant:
            follower, _ = await gateway.least_busy()
            if not await follower.bequeath(control.Bequeath(session_id, heritage)):
                raise unavailable()
            response = upgrade.acceptance(None)
            given = control.Handover(caller, response, Via.SOCKET, session_id, grant)
            await gateway.hand_over(upgrade, given, follower)

    async def _source(self, connection: HTTPConnection) -> tuple[Caller, Heritage]:
        caller = await self._credentials.key(connection, "calls")
        # A fork shows the source's instructions, and can be asked about its conversation.
        await self._credentials.key(connection, "records:read")
        row = await self._gateway.session(caller.project_id, connection.path_params["id"])
        if row.deleted_at is not None:
            raise no_session(row.id)
        return caller, await asyncio.to_thread(read_heritage, self._gateway.database, row)


def _answer(answered: Answered) -> Response:
    return created({"session": {"id": answered.session_id}} | transport_of(answered.sdp))


def _token(websocket: WebSocket) -> str:
    for offered in websocket.scope.get("subprotocols", ()):
        if offered.startswith(_TOKEN_SUBPROTOCOL):
            return str(offered.removeprefix(_TOKEN_SUBPROTOCOL))
    if token := websocket.headers.get(TOKEN_HEADER, "").strip():
        return token
    message = f"No resume token was given. Send it in the header '{TOKEN_HEADER}'."
    raise ProtocolError("invalid_resume_token", message)


def _after(query: QueryParams) -> int:
    message = "'after' must be the sequence_number of the last event received, or 0."
    if (text := query.get("after")) is None:
        raise ProtocolError("missing_required_parameter", message, "after")
    is_number = text.isascii() and text.isdigit() and len(text) <= 16
    if not is_number or int(text) > limits.MAX_SEQUENCE_NUMBER:
        raise ProtocolError("invalid_value", message, "after")
    return int(text)
