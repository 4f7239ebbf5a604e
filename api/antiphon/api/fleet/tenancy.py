"""Keeps a process's leases renewed."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.fleet import leases
from antiphon.api.fleet.leases import Lease
from antiphon.api.store.database import Database, StoreError, first_line

log = logging.getLogger(__name__)

_LOOK_S = 0.1


def claim(database: Database, lease: Lease) -> None:
    """Waits out the lease of an earlier run that was killed."""
    deadline_s = time.monotonic() + leases.LEASE_S + 1
    try:
        while not leases.renew(database, [lease]):
            if time.monotonic() > deadline_s:
                raise StoreError(f"A running process has the ID '{lease.id}'. Give another --id.")
            time.sleep(leases.RENEW_S / 4)
    except SQLAlchemyError as error:
        raise StoreError(f"Cannot take a lease: {first_line(error)}") from None


class Tenancy:
    """`describe` gives the leases as they should stand now."""

    def __init__(self, database: Database, describe: Callable[[], Awaitable[list[Lease]]]) -> None:
        self._database, self._describe = database, describe
        self._held: list[Lease] = []
        self._failures = 0
        # Its own, so that no other query delays a renewal, and none lands after `give_up`.
        self._thread = ThreadPoolExecutor(1)

    async def run(self) -> None:
        """A change of duty or capacity is written at once, and one of load in its turn."""
        due_s = 0.0
        while True:
            wanted = await self._describe()
            is_news = not self._failures and _standing(wanted) != _standing(self._held)
            if is_news or time.monotonic() >= due_s:
                self._held = wanted
                await self._renew()
                due_s = time.monotonic() + leases.pause_s(self._failures)
            await asyncio.sleep(_LOOK_S)

    async def give_up(self) -> None:
        if not self._failures:
            with suppress(SQLAlchemyError):
                await self._write(leases.give_up)

    def _write[R](self, act: Callable[[Database, list[Lease]], R]) -> Awaitable[R]:
        return asyncio.wrap_future(self._thread.submit(act, self._database, self._held))

    async def _renew(self) -> None:
        try:
            is_ours = await self._write(leases.renew)
            fault = None if is_ours else "another process has taken this one's ID"
        except SQLAlchemyError as error:
            fault = first_line(error)
        if fault and not self._failures:
            log.warning("Cannot renew the lease, but calls go on: %s", fault)
        elif self._failures and not fault:
            log.warning("The lease is renewed again.")
        self._failures = self._failures + 1 if fault else 0


def _standing(held: list[Lease]) -> list[object]:
    return [(one.id, one.duty, one.capacity) for one in held]
