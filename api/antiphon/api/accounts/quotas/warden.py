"""Holds one gateway's calls to their quotas and their keys, from admission to their end."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.accounts.events.announce import Thresholds
from antiphon.api.accounts.quotas import slots
from antiphon.api.accounts.quotas.review import review
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet.control import Census, Grant
from antiphon.api.fleet.follower import Follower
from antiphon.api.store.database import Database

SWEEP_INTERVAL_S = 0.5
REVIEW_INTERVAL_S = 0.5
PURGE_INTERVAL_S = 30
# A call's last seconds reach the ledger after it has ended, and may cross a threshold.
AFTERMATH_S = 3


class Warden:
    def __init__(
        self,
        database: Database,
        gateway_id: str,
        followers: Collection[Follower],
        clock_s: Callable[[], float] = time.time,
    ) -> None:
        self._database, self._gateway_id = database, gateway_id
        self._followers, self._clock_s = followers, clock_s
        # Admitted, and perhaps not yet known to media.
        self._starting: set[str] = set()
        # A project's starts queue here, and not in threads that wait for the database's lock.
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._sweeping, self._sweeps = asyncio.Lock(), 0
        self._seen_s: dict[Caller, float] = {}
        self._thresholds = Thresholds(database)

    async def run(self) -> None:
        # Apart, so that a database that takes no writes still has its revocations obeyed.
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self.sweep, SWEEP_INTERVAL_S))
            tasks.create_task(_repeat(self.review, REVIEW_INTERVAL_S))
            tasks.create_task(_repeat(self._purge, PURGE_INTERVAL_S))

    @asynccontextmanager
    async def admission(self, session_id: str, caller: Caller) -> AsyncIterator[Grant]:
        """Media must have the session by the block's end."""
        self._starting.add(session_id)
        try:
            grant = await self._admit(session_id, caller)
            self._seen_s[caller] = self._clock_s()
            try:
                yield grant
            except Exception:
                # If it has started all the same, the next sweep finds it.
                with suppress(SQLAlchemyError):
                    await asyncio.to_thread(slots.withdraw, self._database, session_id)
                raise
        finally:
            self._starting.discard(session_id)

    async def sweep(self) -> None:
        """Brings this gateway's slots into line with the calls that media has."""
        wanted = self._sweeps + 1
        async with self._sweeping:
            # One that began after we asked has served us too.
            if self._sweeps < wanted:
                self._sweeps += 1
                await self._sweep()

    async def review(self) -> None:
        """Has media warn or end the calls of keys and projects that may have no more."""
        counted = await asyncio.gather(*(follower.census() for follower in self._followers))
        now_s = self._clock_s()
        self._seen_s = {one: s for one, s in self._seen_s.items() if s > now_s - AFTERMATH_S}
        for census in filter(None, counted):
            self._seen_s |= dict.fromkeys([*census.calls.values(), *census.listeners], now_s)
        if not (callers := list(self._seen_s)):
            return
        verdicts, gauges = await asyncio.to_thread(review, self._database, callers, now_s)
        if verdicts:
            await asyncio.gather(*(follower.enforce(verdicts) for follower in self._followers))
        if gauges:
            await asyncio.to_thread(self._thresholds.announce, gauges, now_s)

    async def _admit(self, session_id: str, caller: Caller) -> Grant:
        async def attempt() -> Grant:
            async with self._queues.setdefault(caller.project_id, asyncio.Lock()):
                which = self._gateway_id, session_id, caller, self._clock_s()
                return await asyncio.to_thread(slots.admit, self._database, *which)

        try:
            return await attempt()
        except slots.Full:
            # A client that hangs up and calls again at once must find its own slot free.
            await self.sweep()
        return await attempt()

    async def _sweep(self) -> None:
        # In this order, a slot that is neither starting nor counted has surely ended.
        held = await asyncio.to_thread(slots.held_by, self._database, self._gateway_id)
        starting = self._starting.copy()
        counted = await asyncio.gather(*(follower.census() for follower in self._followers))
        now_ms, calls = int(self._clock_s() * 1000), _calls(counted)
        alive, stale_ms = calls.keys() | starting, now_ms + slots.RENEW_BELOW_MS
        # A media process that does not answer may have the others, until their leases run out.
        release = [i for i in held.keys() - alive if all(counted) or held[i] <= now_ms]
        renew = [i for i in held.keys() & alive if held[i] < stale_ms]
        add = {i: calls[i] for i in calls.keys() - held.keys()}
        if release or renew or add:
            which = self._database, self._gateway_id, now_ms
            await asyncio.to_thread(slots.settle, *which, release=release, renew=renew, add=add)

    async def _purge(self) -> None:
        await asyncio.to_thread(slots.purge, self._database, int(self._clock_s() * 1000))


def _calls(counted: list[Census | None]) -> dict[str, Caller]:
    return {i: caller for census in filter(None, counted) for i, caller in census.calls.items()}


async def _repeat(chore: Callable[[], Awaitable[None]], interval_s: float) -> None:
    while True:
        await asyncio.sleep(interval_s)
        # The followers report that the database is away.
        with suppress(SQLAlchemyError):
            await chore()
