"""Brings a client back to its session, wherever that is and whatever has become of its process."""

import asyncio
import hmac
import time
from contextlib import closing, suppress
from weakref import WeakValueDictionary

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.accounts.quotas import subjects
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet import control
from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.fleet.follower import Follower
from antiphon.api.http.gateway import BEGIN_TIMEOUT_S, Gateway, no_session, unavailable
from antiphon.api.media.resume.tether import CHECKPOINT_INTERVAL_S, token_digest
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.names import resolve_model
from antiphon.api.records import checkpoints
from antiphon.api.store.resume_tables import ResumeRow
from antiphon.api.store.sessions import Owner
from antiphon.api.store.tables import ApiKey, SessionRow

# How long another gateway gets to let a session go, and how often both of them look.
RELEASE_WAIT_S = 1
WANTED_INTERVAL_S, RELEASED_INTERVAL_S = 0.1, 0.02
# One that has stored no checkpoint for this long is not waited for.
_SILENT_S = 3 * CHECKPOINT_INTERVAL_S
LAPSE_INTERVAL_S = 1
# Resumes that race take the session from each other.
_MOST_ATTEMPTS = 3


class Resumes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._database = gateway, gateway.database
        self._gateway_id = gateway.roster.gateway_id
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self) -> None:
        await asyncio.gather(self._grant_wishes(), self._end_lapsed())

    async def fetch(self, session_id: str, token: str, after: int) -> Follower:
        """Returns the media process that has the session now. A refusal leaves it as it was."""
        async with self._turns.setdefault(session_id, asyncio.Lock()):
            for _ in range(_MOST_ATTEMPTS):
                row, resume = await asyncio.to_thread(self._check, session_id, token)
                if follower := await self._holder(row) or await self._move(
                    row, resume, token, after
                ):
                    return follower
        raise unavailable()

    async def hang_up(self, row: SessionRow) -> None:
        """Ends any session, also one that no process has at the moment."""
        row, resume = await asyncio.to_thread(checkpoints.find, self._database, row.id)
        if resume is None or await self._holder(row):
            await self._gateway.hang_up(row)
            return
        # An owner that ignores the request finds out when it next stores anything.
        row = await self._ask_owner(row, resume, "hang_up")
        which = self._database, row, "close_requested", time.time(), BOOKKEEPERS
        if not await asyncio.to_thread(checkpoints.end, *which):
            raise unavailable()

    def _check(self, session_id: str, token: str) -> tuple[SessionRow, ResumeRow]:
        row, resume = checkpoints.find(self._database, session_id)
        if row.deleted_at is not None:
            raise no_session(row.id)
        if row.closed_at is not None:
            message = f"The session '{row.id}' has ended, as {row.close_reason}."
            raise ProtocolError("session_closed", message)
        if resume is None:
            message = f"The session '{row.id}' did not set 'antiphon.resume', or never connected."
            raise ProtocolError("session_not_resumable", message)
        if not hmac.compare_digest(token_digest(token), resume.token_sha256):
            raise ProtocolError("invalid_resume_token", "That is not this session's resume token.")
        with self._database() as db:
            # The session is still that key's, whichever one the client shows now.
            subjects.check_key(db.get(ApiKey, row.key_id) if row.key_id else None, time.time())
        return row, resume

    async def _holder(self, row: SessionRow) -> Follower | None:
        follower = self._gateway.followers.get(row.media_id)
        if follower is None or row.gateway_id != self._gateway_id:
            return None
        found = await follower.find(row.id)
        return follower if found and found.running and found.epoch == row.epoch else None

    async def _move(
        self, row: SessionRow, resume: ResumeRow, token: str, after: int
    ) -> Follower | None:
        """Takes the session up from its checkpoint. None if something else came first."""
        if resume.until_unix_ms < 1000 * time.time():
            message = f"The session '{row.id}' was not resumed within its grace period."
            raise ProtocolError("session_closed", message)
        resolve_model(row.engine, self._gateway.roster.models)
        follower, report = await self._gateway.least_busy()
        caller = Caller(row.project_id, row.key_id)
        # A slot that it still has is the one that it gets. One that it has lost may be taken.
        async with self._gateway.warden.admission(row.id, caller):
            await self._ask_owner(row, resume, "release")
            owner = Owner(self._gateway_id, follower.media_id, report.boot_id)
            now_ms = int(1000 * time.time())
            claim = await asyncio.to_thread(checkpoints.claim, self._database, row, owner, now_ms)
            if claim is None:
                return None
            row, until_s = claim.row, claim.until_unix_ms / 1000
            place = row.epoch, row.journal_end, row.usage_s
            request = control.Revive(row.id, caller, *place, claim.parts, until_s, token, after)
            try:
                with closing(await follower.connect()) as link:
                    outcome = await link.request(request, control.Outcome, BEGIN_TIMEOUT_S)
            except OSError:
                raise unavailable() from None
            outcome.raise_fault()
            return None if outcome.stale else follower

    async def _ask_owner(
        self, row: SessionRow, resume: ResumeRow, wish: checkpoints.Wish
    ) -> SessionRow:
        """One that is alive does it itself, so that nothing is lost. Returns the row by then."""
        if resume.vacant or resume.saved_unix_ms < 1000 * (time.time() - _SILENT_S):
            return row
        await asyncio.to_thread(checkpoints.want, self._database, row.id, wish)
        deadline_s = time.monotonic() + RELEASE_WAIT_S
        while True:
            await asyncio.sleep(RELEASED_INTERVAL_S)
            row, now = await asyncio.to_thread(checkpoints.find, self._database, row.id)
            if now is None or now.vacant or not now.wanted or time.monotonic() >= deadline_s:
                return row

    async def _grant_wishes(self) -> None:
        followers = self._gateway.followers
        while True:
            await asyncio.sleep(WANTED_INTERVAL_S)
            if any(follower.has_resumable for follower in followers.values()):
                with suppress(SQLAlchemyError):
                    which = self._database, self._gateway_id
                    wanted = await asyncio.to_thread(checkpoints.wanted_from, *which)
                    for session_id, media_id, wish in wanted:
                        if follower := followers.get(media_id):
                            grant = follower.release if wish == "release" else follower.hang_up
                            await grant(session_id)
                    if wanted:
                        await self._gateway.catch_up()

    async def _end_lapsed(self) -> None:
        """After an outage of the database, the other gateways get time to catch up."""
        watching_since_s = time.monotonic()
        while True:
            await asyncio.sleep(LAPSE_INTERVAL_S)
            judges = 1000 * (time.monotonic() - watching_since_s) >= checkpoints.DEAD_AFTER_MS
            try:
                await asyncio.to_thread(self._end_some, time.time(), judges)
            except SQLAlchemyError:
                watching_since_s = time.monotonic()

    def _end_some(self, now_s: float, judges: bool) -> None:
        for row in checkpoints.lapsed(self._database, self._gateway_id, int(1000 * now_s), judges):
            checkpoints.end(self._database, row, "connection_lost", now_s, BOOKKEEPERS)
