"""Who is asking: the holder of an API key, a client secret or the playground's link."""

import asyncio
import hmac

from starlette.requests import HTTPConnection

from antiphon.api.accounts import client_secrets, playground
from antiphon.api.accounts.keys import find_caller
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet.roster import Roster
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ClientSecret

# A browser can set no header on a WebSocket but this one, and a URL would end up in logs.
SUBPROTOCOL, _SECRET_SUBPROTOCOL = "antiphon", "antiphon-secret."


def spent_secret() -> ProtocolError:
    return ProtocolError("invalid_api_key", "The client secret has expired, or has been used.")


def uses_subprotocol(connection: HTTPConnection) -> bool:
    return SUBPROTOCOL in connection.scope.get("subprotocols", ())


class Credentials:
    def __init__(self, roster: Roster, database: Database, default_project_id: str) -> None:
        self._roster, self._database = roster, database
        self._local_caller = Caller(default_project_id, None)

    async def key(self, connection: HTTPConnection) -> Caller:
        if isinstance(found := await self.key_or_secret(connection), ClientSecret):
            message = "This route needs an API key, and a client secret was given."
            raise ProtocolError("invalid_api_key", message)
        return found

    async def key_or_playground(self, connection: HTTPConnection) -> Caller:
        if playground.is_valid(self._roster, _bearer(connection)):
            _check_origin(connection)
            return self._local_caller
        return await self.key(connection)

    async def secret(self, connection: HTTPConnection) -> ClientSecret:
        if isinstance(found := await self.key_or_secret(connection), Caller):
            message = "This route needs a client secret, and an API key was given."
            raise ProtocolError("invalid_api_key", message)
        return found

    async def key_or_secret(self, connection: HTTPConnection) -> Caller | ClientSecret:
        token = _bearer(connection)
        offered = [
            one.removeprefix(_SECRET_SUBPROTOCOL)
            for one in connection.scope.get("subprotocols", ())
            if one.startswith(_SECRET_SUBPROTOCOL)
        ]
        value = offered[0] if offered else token
        looks_secret = bool(offered) or value.startswith(client_secrets.PREFIX)
        if looks_secret:
            if row := await asyncio.to_thread(client_secrets.find, self._database, value):
                return row
            if offered or _is_cross_origin(connection):
                raise spent_secret()
        if not token:
            message = "No API key was given. Send it as 'Authorization: Bearer KEY'."
            raise ProtocolError("invalid_api_key", message)
        _check_origin(connection)
        if hmac.compare_digest(token.encode(), self._roster.local_key.encode()):
            return self._local_caller
        # An adopted key may start with anything.
        if caller := await asyncio.to_thread(find_caller, self._database, token):
            return caller
        if looks_secret:
            raise spent_secret()
        if token.startswith(playground.PREFIX):
            message = "The playground's link has expired, or is not good for this route."
            raise ProtocolError("invalid_api_key", message)
        raise ProtocolError("invalid_api_key", "The API key is not valid on this server.")


def _bearer(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _is_cross_origin(connection: HTTPConnection) -> bool:
    """No browser can put a key on a WebSocket, while other clients there send any `Origin`."""
    headers = connection.headers
    if connection.scope["type"] != "http" or "origin" not in headers:
        return False
    # A proxy may have rewritten `Host`.
    same = headers.get("sec-fetch-site") == "same-origin"
    return not same and headers["origin"].partition("://")[2] != headers.get("host")


def _check_origin(connection: HTTPConnection) -> None:
    if _is_cross_origin(connection):
        message = (
            "A page on another origin may use only a client secret. "
            "Keep the API key on your server, and have it POST /v1/live/client_secrets."
        )
        raise ProtocolError("origin_not_allowed", message)
