"""What the routes work with: the database, and the media processes of this gateway."""

import asyncio
import re
import time
from contextlib import closing

from msgspec.structs import replace

from antiphon.api.accounts.billing.service import Billing
from antiphon.api.accounts.events import announce
from antiphon.api.accounts.events.endpoints import Endpoints
from antiphon.api.accounts.events.poster import AT_ONCE, Poster
from antiphon.api.accounts.quotas.warden import Warden
from antiphon.api.conversation.journal import Caller, is_issued, new_session_id
from antiphon.api.delegation.tools.webhooks import Webhooks
from antiphon.api.fleet import control, handover
from antiphon.api.fleet.bridge import unreachable
from antiphon.api.fleet.follower import Follower
from antiphon.api.fleet.placement import has_room
from antiphon.api.fleet.rollout.steward import Steward
from antiphon.api.fleet.roster import Roster
from antiphon.api.http.forwarding import refer_to
from antiphon.api.http.upgrade import Upgrade
from antiphon.api.outbox.courier import Courier
from antiphon.api.protocol.errors import (
    ProtocolError,
    ServerError,
    excerpt,
    no_time,
    shutting_down,
    too_many_connections,
)
from antiphon.api.protocol.limits import MAX_CONNECTIONS
from antiphon.api.protocol.permissions import Via
from antiphon.api.records.recordings import Recordings
from antiphon.api.records.shelves import is_shared, open_shelf
from antiphon.api.records.spool import Spool
from antiphon.api.safety.blocks import refuse_blocked
from antiphon.api.settings import data_dir
from antiphon.api.store.database import Database
from antiphon.api.store.sessions import find_session
from antiphon.api.store.tables import SessionRow
from antiphon.api.store.vault import open_vault
from antiphon.api.telemetry.monitor import Monitor
from antiphon.inference.link.messages import ModelOffer

_SESSION_ID = re.compile(r"live_[A-Za-z0-9_-]{1,128}")
# Longer than media takes to give up on frozen workers.
BEGIN_TIMEOUT_S = 10
STORE_WAIT_S, STORE_POLL_S = 2, 0.02


class Unanswered(ServerError):
    """The session may have started all the same."""

    def __init__(self) -> None:
        super().__init__("server_unavailable", str(unavailable()))


class Stale(Exception):
    """The peer is spent, or was made for an earlier run of its media process."""


def unavailable() -> ServerError:
    return ServerError("server_unavailable", "No call can be taken now. Try again shortly.")


def no_session(session_id: str) -> ProtocolError:
    return ProtocolError("not_found", f"There is no session '{excerpt(session_id)}'.")


class Gateway:
    def __init__(self, roster: Roster, database: Database) -> None:
        self.roster, self.database = roster, database
        self.tools = Webhooks.from_environment(database)
        self.courier = Courier(database, roster.gateway_id)
        self.billing = Billing(database, self.tools.sender)
        self.billing.deliver_by(self.courier)
        self.followers = {one: Follower(one, roster, database) for one in roster.ids("media")}
        self.warden = Warden(database, roster.gateway_id, self.followers.values())
        self.steward = Steward(database, self.followers.values())
        self.monitor = Monitor(self.followers.values())
        self.endpoints = Endpoints(database, vault := open_vault())
        self.poster = Poster(database, vault, self.tools.sender)
        self.courier.register(announce.KIND, self.poster.send, at_once=AT_ONCE)
        self.recordings = Recordings(
            database,
            roster.gateway_id,
            self.followers,
            Spool(data_dir() / "spool"),
            open_shelf(),
            is_shared(),
        )

    async def catch_up(self) -> None:
        await asyncio.gather(*(follower.catch_up() for follower in self.followers.values()))

    async def reports(self) -> dict[Follower, control.Report]:
        """Of the media processes that answer."""
        followers = self.followers.values()
        reports = await asyncio.gather(*(follower.report() for follower in followers))
        return {one: report for one, report in zip(followers, reports, strict=True) if report}

    async def is_ready(self) -> bool:
        return has_room((await self.reports()).values(), self.roster.models[0])

    @property
    def is_serving(self) -> bool:
        """Whether requests should be sent here, however full the workers are."""
        return bool(self._by_load())

    async def offers(self) -> dict[str, ModelOffer]:
        """For each model that is loaded, its voices, languages and settings."""
        workers = (w for report in (await self.reports()).values() for w in report.workers.values())
        return {model: offer for worker in workers for model, offer in worker.offers.items()}

    async def least_busy(self) -> tuple[Follower, control.Report]:
        for follower in self._by_load():
            if (report := await follower.report()) and report.accepting and not report.strain:
                follower.connections += 1
                return follower, report
        raise self._no_room()

    async def begin(self, follower: Follower, request: control.Begin) -> None:
        """Admits and starts a session. Raises `Stale`, `Unanswered` or why it was refused."""
        identifier = request.config.get("safety_identifier")
        await refuse_blocked(self.database, request.caller.project_id, identifier)
        async with self.warden.admission(request.session_id, request.caller) as grant:
            request = replace(request, grant=grant)
            try:
                link = await follower.connect()
            except OSError:
                raise unavailable() from None
            try:
                with closing(link):
                    outcome = await link.request(request, control.Outcome, BEGIN_TIMEOUT_S)
            except OSError:
                raise Unanswered from None
            outcome.raise_fault()
            if outcome.stale:
                raise Stale

    async def open_socket(self, upgrade: Upgrade, caller: Caller, response: bytes) -> None:
        """Admits a session that the client is to start on this socket."""
        # So that a flood of calls which cannot be taken costs the database no writes.
        if (live := self._by_load()) and all(follower.strain for follower in live):
            raise self._no_room()
        async with self.warden.admission(session_id := new_session_id(), caller) as grant:
            given = control.Handover(caller, response, Via.SOCKET, session_id, grant)
            await self.hand_over(upgrade, given)

    async def hand_over(
        self, upgrade: Upgrade, given: control.Handover, owner: Follower | None = None
    ) -> None:
        """Gives the client's socket to `owner`, or the least busy media process that takes it."""
        for follower in [owner] if owner else self._by_load():
            follower.connections += 1
            path = self.roster.handover_path(follower.media_id)
            try:
                await handover.give(path, upgrade.descriptor(), given)
            except handover.Declined:
                follower.strain = follower.strain or "media"
                continue
            except OSError:
                continue
            upgrade.let_go()
            return
        raise self._no_room()

    async def session(self, project_id: str, session_id: str) -> SessionRow:
        """The session as it is now, even one that started or closed an instant ago."""
        if _SESSION_ID.fullmatch(session_id):
            await self.catch_up()
            if (row := await self._stored(session_id)) and row.project_id == project_id:
                return row
        raise no_session(session_id)

    async def running(self, row: SessionRow) -> tuple[Follower, control.Found]:
        if row.closed_at is None:
            follower = self._owner(row)
            if (found := await follower.find(row.id)) is None:
                raise unreachable()
            if found.running:
                return follower, found
        raise ProtocolError("session_closed", f"The session '{row.id}' has ended.")

    async def hang_up(self, row: SessionRow) -> None:
        if row.closed_at is None and not await self._owner(row).hang_up(row.id):
            raise unreachable()

    async def _stored(self, session_id: str) -> SessionRow | None:
        """A client may know an ID before the gateway that issued it has stored its row."""
        deadline_s = time.monotonic() + STORE_WAIT_S * is_issued(session_id)
        while not (row := await asyncio.to_thread(find_session, self.database, session_id)):
            if time.monotonic() >= deadline_s:
                break
            await asyncio.sleep(STORE_POLL_S)
        return row

    def _owner(self, row: SessionRow) -> Follower:
        refer_to(row.gateway_id)
        if row.gateway_id != self.roster.gateway_id or row.media_id not in self.followers:
            raise unreachable()
        return self.followers[row.media_id]

    def _by_load(self) -> list[Follower]:
        live = (follower for follower in self.followers.values() if follower.connected)
        live = (follower for follower in live if not follower.retiring)
        return sorted(live, key=lambda follower: follower.connections)

    def _no_room(self) -> ServerError:
        if any(follower.retiring for follower in self.followers.values()):
            return shutting_down()
        live = self._by_load()
        full = live and live[0].connections >= MAX_CONNECTIONS
        strain = next((follower.strain for follower in live if follower.strain), None)
        self.monitor.totals.refusals["connections" if full else strain or "unavailable"] += 1
        return too_many_connections() if full else no_time() if strain else unavailable()
