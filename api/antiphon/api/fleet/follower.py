"""api's view of one media process, whose journals it follows into the database."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.fleet import control
from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.fleet.roster import Roster
from antiphon.api.store.database import Database, first_line
from antiphon.api.store.sessions import Owner, close_orphans, store_pages
from antiphon.api.telemetry.readings import Read, Readings, Strain

log = logging.getLogger(__name__)

FOLLOW_INTERVAL_S = 0.1
RECONNECT_S = 0.05
# So that a reader is not kept waiting by journals that grow as fast as they are stored.
MAX_ROUNDS = 16


class Follower:
    def __init__(self, media_id: str, roster: Roster, database: Database) -> None:
        self.media_id = media_id
        # As last reported, plus those handed over since.
        self.connections = 0
        self.has_resumable = self.retiring = False
        self.last_report: control.Report | None = None
        self.strain: Strain | None = None
        # What a process must know before it gets its first call.
        self.greeting: Callable[[], control.Steer] | None = None
        self._roster, self._database = roster, database
        self._client: control.MediaClient | None = None
        self._settled_boot_id: str | None = None
        self._storing = asyncio.Lock()
        self._failing = False

    @property
    def connected(self) -> bool:
        return self._client is not None

    async def run(self) -> None:
        while True:
            with suppress(OSError):
                client = await self.connect()
                if self.greeting:
                    await client.request(self.greeting(), control.Findings)
                self._client = client
            while self.connected:
                await self.catch_up()
                await asyncio.sleep(FOLLOW_INTERVAL_S if self.connected else 0)
            await asyncio.sleep(RECONNECT_S)

    async def report(self) -> control.Report | None:
        if report := await self._request(control.Ask(), control.Report):
            self.connections, self.has_resumable = report.connections, report.has_resumable
            self.last_report, self.retiring = report, self.retiring or report.retiring
            self.strain = report.strain
        return report

    async def connect(self) -> control.MediaClient:
        """A link of its own, for a request whose answer takes a while."""
        roster = self._roster
        return await control.MediaClient.connect(
            roster.link_path(self.media_id), roster.link_secret
        )

    async def find(self, session_id: str) -> control.Found | None:
        return await self._request(control.Find(session_id), control.Found)

    async def collect(self, request: control.Collect) -> control.Takes | None:
        return await self._request(request, control.Takes)

    async def deny(self, peer_id: str) -> None:
        await self._request(control.Deny(peer_id), control.Done)

    async def hang_up(self, session_id: str, blocked: bool = False) -> bool:
        return await self._request(control.HangUp(session_id, blocked), control.Done) is not None

    async def bequeath(self, request: control.Bequeath) -> bool:
        return await self._request(request, control.Done) is not None

    async def rejoin(self, request: control.Rejoin) -> control.Outcome | None:
        return await self._request(request, control.Outcome)

    async def release(self, session_id: str) -> bool:
        return await self._request(control.Release(session_id), control.Done) is not None

    async def post(self, postings: list[control.Posting]) -> bool:
        return await self._request(control.Post(postings), control.Done) is not None

    async def shed(self, calls: int) -> None:
        await self._request(control.Retire(calls), control.Report)

    async def census(self) -> control.Census | None:
        return await self._request(control.Count(), control.Census)

    async def enforce(self, verdicts: list[control.Verdict]) -> None:
        await self._request(control.Enforce(verdicts), control.Done)

    async def steer(self, request: control.Steer) -> control.Findings | None:
        return await self._request(request, control.Findings)

    async def readings(self) -> Readings | None:
        return await self._request(Read(), Readings)

    async def catch_up(self) -> None:
        """Stores what the journals hold now. What it cannot store, media offers again."""
        async with self._storing:
            try:
                await self._store()
            except SQLAlchemyError as error:
                if not self._failing:
                    log.warning("Cannot store sessions yet: %s", first_line(error))
                self._failing = True
                if _is_out_of_room(error):
                    await self._request(control.DatabaseFull(), control.Done)
            else:
                self._failing = False

    async def _store(self) -> None:
        if (report := await self.report()) is None:
            return
        client, database = self._client, self._database
        owner = Owner(self._roster.gateway_id, self.media_id, report.boot_id)
        if self._settled_boot_id != owner.boot_id:
            media_ids = self._roster.ids("media")
            await asyncio.to_thread(close_orphans, database, owner, media_ids, BOOKKEEPERS)
            self._settled_boot_id = owner.boot_id
        stored: dict[str, int] = {}
        for _ in range(MAX_ROUNDS):
            answer = await self._request(control.Follow(stored), control.Pages)
            # A new client may be talking to a new process, which `owner` does not describe.
            if answer is None or not answer.pages or self._client is not client:
                return
            pages = answer.pages
            refused = await asyncio.to_thread(store_pages, database, owner, pages, BOOKKEEPERS)
            stored = {page.session_id: page.end for page in pages if page.session_id not in refused}
            if refused:
                await self._request(control.Evict(refused), control.Done)

    async def _request[A: control.Answer](
        self, request: control.Request, kind: type[A]
    ) -> A | None:
        if client := self._client:
            try:
                return await client.request(request, kind)
            except OSError:
                if self._client is client:
                    self._client = None
        return None


def _is_out_of_room(error: SQLAlchemyError) -> bool:
    """SQLite reports a quota or a file size limit as a failed write. 53100 is disk_full."""
    cause = getattr(error, "orig", None)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    return code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100")
