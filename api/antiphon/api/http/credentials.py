"""Who is asking: a project's or an operator's key, a client secret or the playground's link."""

import asyncio
import hmac
import time
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import HTTPConnection, Request

from antiphon.api.accounts import client_secrets, keys, playground, scopes
from antiphon.api.accounts.scopes import Scope
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet.roster import Roster
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.account_tables import OperatorKey
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ApiKey, ClientSecret, Key

# A browser can set no header on a WebSocket but this one, and a URL would end up in logs.
SUBPROTOCOL, _SECRET_SUBPROTOCOL = "antiphon", "antiphon-secret."
NOTE_INTERVAL_S = 0.5
LAST_USE_PRECISION_S = 10

type _Holder = Caller | Key | ClientSecret


def spent_secret() -> ProtocolError:
    return ProtocolError("invalid_api_key", "The client secret has expired, or has been used.")


def uses_subprotocol(connection: HTTPConnection) -> bool:
    return SUBPROTOCOL in connection.scope.get("subprotocols", ())


def bears(connection: HTTPConnection, key: str) -> bool:
    return hmac.compare_digest(_bearer(connection).encode(), key.encode())


def scope_for(request: Request, read: Scope, write: Scope) -> Scope:
    return read if request.method in ("GET", "HEAD") else write


class Credentials:
    def __init__(self, roster: Roster, database: Database, default_project_id: str) -> None:
        self._roster, self._database = roster, database
        self._local_caller = Caller(default_project_id, None)
        self._used_at: dict[str, int] = {}

    async def key(self, connection: HTTPConnection, scope: Scope | None = None) -> Caller:
        """A route that names no `scope` takes only keys that may do everything."""
        return _caller(await self._holder(connection, allow_playground=False), scope)

    async def key_or_playground(self, connection: HTTPConnection) -> Caller:
        return _caller(await self._holder(connection, allow_playground=True), "calls")

    async def any_key(self, connection: HTTPConnection) -> None:
        """Whatever its scopes, or the playground's link."""
        if not isinstance(holder := await self._holder(connection, allow_playground=True), Key):
            _caller(holder, None)

    async def operator(self, connection: HTTPConnection) -> str:
        """Returns the key's ID."""
        holder = await self._holder(connection, allow_playground=False)
        if isinstance(holder, OperatorKey):
            return holder.id
        message = "This route needs an operator's key. Make one: antiphon keys create --operator"
        raise ProtocolError("insufficient_permissions", message)

    async def secret(self, connection: HTTPConnection) -> ClientSecret:
        if isinstance(found := await self.key_or_secret(connection), Caller):
            message = "This route needs a client secret, and an API key was given."
            raise ProtocolError("invalid_api_key", message)
        return found

    async def key_or_secret(self, connection: HTTPConnection) -> Caller | ClientSecret:
        holder = await self._holder(connection, allow_playground=False)
        return holder if isinstance(holder, ClientSecret) else _caller(holder, "calls")

    async def note_uses(self) -> None:
        """Writes when keys were last used, so that no request waits for it."""
        while True:
            await asyncio.sleep(NOTE_INTERVAL_S)
            used_at, self._used_at = self._used_at, {}
            if used_at:
                with suppress(SQLAlchemyError):
                    await asyncio.to_thread(keys.note_uses, self._database, used_at)

    async def _holder(self, connection: HTTPConnection, *, allow_playground: bool) -> _Holder:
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
        if bears(connection, self._roster.local_key) or (
            allow_playground and playground.is_valid(self._roster, token)
        ):
            return self._local_caller
        # An adopted key may start with anything.
        if key := await asyncio.to_thread(keys.find_key, self._database, token):
            keys.check(key, now_s := int(time.time()))
            if now_s >= (key.last_used_at or 0) + LAST_USE_PRECISION_S:
                self._used_at[key.id] = now_s
            return key
        if looks_secret:
            raise spent_secret()
        if token.startswith(playground.PREFIX):
            message = "The playground's link has expired, or is not good for this route."
            raise ProtocolError("invalid_api_key", message)
        raise ProtocolError("invalid_api_key", "The API key is not valid on this server.")


def _caller(holder: _Holder, scope: Scope | None) -> Caller:
    match holder:
        case Caller():
            return holder
        case ApiKey():
            scopes.check(holder.scopes, scope)
            return Caller(holder.project_id, holder.id)
        case ClientSecret():
            message = "This route needs an API key, and a client secret was given."
            raise ProtocolError("invalid_api_key", message)
    message = "This route needs a project's key. An operator's is for /v1/organization."
    raise ProtocolError("insufficient_permissions", message)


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
