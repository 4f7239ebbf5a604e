"""What the routes work with: the database, and the media processes of this gateway."""

import asyncio
import hmac
import re

from starlette.requests import HTTPConnection

from antiphon.api.accounts.keys import find_caller
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet import handover
from antiphon.api.fleet.control import Handover
from antiphon.api.fleet.follower import Follower
from antiphon.api.fleet.placement import has_room
from antiphon.api.fleet.roster import Roster
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.protocol.errors import ProtocolError, ServerError, excerpt
from antiphon.api.protocol.limits import MAX_CONNECTIONS
from antiphon.api.store.database import Database
from antiphon.api.store.sessions import find_session
from antiphon.api.store.tables import SessionRow

_SESSION_ID = re.compile(r"live_[A-Za-z0-9_-]{1,128}")


class Gateway:
    def __init__(self, roster: Roster, database: Database, default_project_id: str) -> None:
        self._roster, self._database = roster, database
        self._local_caller = Caller(default_project_id, None)
        self.followers = [Follower(media_id, roster, database) for media_id in roster.ids("media")]

    async def authenticate(self, connection: HTTPConnection) -> Caller:
        scheme, _, key = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            message = "No API key was given. Send it as 'Authorization: Bearer KEY'."
            raise ProtocolError("invalid_api_key", message)
        if hmac.compare_digest(key.encode(), self._roster.local_key.encode()):
            return self._local_caller
        if caller := await asyncio.to_thread(find_caller, self._database, key):
            return caller
        raise ProtocolError("invalid_api_key", "The API key is not valid on this server.")

    async def is_ready(self) -> bool:
        reports = await asyncio.gather(*(follower.report() for follower in self.followers))
        return has_room([report for report in reports if report], self._roster.models[0])

    async def hand_over(self, upgrade: Upgrade, caller: Caller) -> None:
        """Gives the client's socket to the least busy media process that takes it."""
        given = Handover(caller, upgrade.acceptance())
        live = [follower for follower in self.followers if follower.connected]
        for follower in sorted(live, key=lambda follower: follower.connections):
            follower.connections += 1
            path = self._roster.handover_path(follower.media_id)
            try:
                await handover.give(path, upgrade.descriptor(), given)
            except OSError:
                continue
            upgrade.let_go()
            return
        if live and all(follower.connections > MAX_CONNECTIONS for follower in live):
            raise ServerError("server_at_capacity", "Too many connections. Try again later.")
        raise ServerError("server_unavailable", "No call can be taken now. Try again shortly.")

    async def session(self, caller: Caller, session_id: str) -> SessionRow:
        """The session as it is now, even one that started or closed an instant ago."""
        if _SESSION_ID.fullmatch(session_id):
            await asyncio.gather(*(follower.catch_up() for follower in self.followers))
            find = asyncio.to_thread(find_session, self._database, caller.project_id, session_id)
            if row := await find:
                return row
        raise ProtocolError("not_found", f"There is no session '{excerpt(session_id)}'.")

    async def hang_up(self, row: SessionRow) -> None:
        if row.closed_at is not None:
            return
        for follower in self.followers:
            ours = (self._roster.gateway_id, follower.media_id) == (row.gateway_id, row.media_id)
            if ours and await follower.hang_up(row.id):
                return
        raise ServerError("server_unavailable", "The call cannot be reached. Try again shortly.")
