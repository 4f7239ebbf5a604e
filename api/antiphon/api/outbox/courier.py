"""Delivers the outbox. Each lane has a task of its own, so a dead destination delays no other."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.outbox import queue
from antiphon.api.outbox.queue import Result
from antiphon.api.store.account_tables import OutboxRow
from antiphon.api.store.database import Database

log = logging.getLogger(__name__)

POLL_S = 0.25
PURGE_INTERVAL_MS = 60_000
# A poll reads no more, so that one lane's backlog slows no other. Each purge reads the rest.
POLLED_ROWS = 1_000
# Beyond this, lanes wait in the table for their turn. Those that are failing get half of it.
MAX_LANES = 512
_MOST_REMEMBERED = 100_000
# About three days in all.
DELAYS_S = (1, 5, 30, 120, 600, 1_800, 3_600, 10_800, 21_600, *[43_200] * 5)
MAX_RETRY_AFTER_S = 3_600

type Send = Callable[[OutboxRow], Awaitable[Result]]


@dataclass(frozen=True)
class _Kind:
    send: Send
    at_once: int
    delays_s: Sequence[float]
    for_ever: bool


class Courier:
    def __init__(
        self, database: Database, gateway_id: str, clock_ms: Callable[[], int] = queue.unix_ms
    ) -> None:
        self._database, self._gateway_id, self._clock_ms = database, gateway_id, clock_ms
        self._kinds: dict[str, _Kind] = {}
        self._lanes: set[tuple[str, str]] = set()
        self._failing: set[tuple[str, str]] = set()

    def register(
        self,
        kind: str,
        send: Send,
        *,
        at_once: int = 1,
        delays_s: Sequence[float] = DELAYS_S,
        for_ever: bool = False,
    ) -> None:
        """`send` gets up to `at_once` rows of a lane at a time.

        After the last of `delays_s` a row fails, unless that delay is to repeat `for_ever`.
        """
        self._kinds[kind] = _Kind(send, at_once, delays_s, for_ever)

    async def run(self) -> None:
        reclaimed, purge_at_ms = False, self._clock_ms() + PURGE_INTERVAL_MS
        async with asyncio.TaskGroup() as tasks:
            while True:
                now_ms = self._clock_ms()
                with suppress(SQLAlchemyError):
                    if not reclaimed:
                        await asyncio.to_thread(
                            queue.reclaim, self._database, self._gateway_id, now_ms
                        )
                        await self._start_lanes(tasks)
                        reclaimed = True
                    if now_ms >= purge_at_ms:
                        purge_at_ms = now_ms + PURGE_INTERVAL_MS
                        await self.purge()
                        await self._start_lanes(tasks)
                    await self._start_lanes(tasks, POLLED_ROWS)
                await asyncio.sleep(POLL_S)

    async def flush(self) -> None:
        """Makes one attempt at all that is due, for a caller that does not `run` it."""
        async with asyncio.TaskGroup() as tasks:
            await self._start_lanes(tasks)

    async def purge(self) -> None:
        if len(self._failing) > _MOST_REMEMBERED:
            self._failing.clear()
        perishable = [name for name, kind in self._kinds.items() if not kind.for_ever]
        await asyncio.to_thread(queue.purge, self._database, self._clock_ms(), perishable)

    async def _start_lanes(self, tasks: asyncio.TaskGroup, newest: int | None = None) -> None:
        due = await asyncio.to_thread(queue.due_lanes, self._database, self._clock_ms(), newest)
        random.shuffle(due)
        for kind, lane in due:
            idle = kind in self._kinds and (kind, lane) not in self._lanes
            if idle and len(self._lanes) < self._room(kind, lane):
                self._lanes.add((kind, lane))
                tasks.create_task(self._work(kind, lane))

    def _room(self, kind: str, lane: str) -> int:
        return MAX_LANES // 2 if (kind, lane) in self._failing else MAX_LANES

    async def _work(self, kind: str, lane: str) -> None:
        which = self._database, self._gateway_id, kind, lane, self._kinds[kind].at_once
        try:
            with suppress(SQLAlchemyError):
                while rows := await asyncio.to_thread(queue.claim, *which, self._clock_ms()):
                    delivered = any(await asyncio.gather(*map(self._attempt, rows)))
                    (self._failing.discard if delivered else self._failing.add)((kind, lane))
                    if len(self._lanes) > self._room(kind, lane):
                        break
        finally:
            self._lanes.remove((kind, lane))

    async def _attempt(self, row: OutboxRow) -> bool:
        kind, began_ms = self._kinds[row.kind], self._clock_ms()
        try:
            async with asyncio.timeout(queue.SEND_TIMEOUT_S):
                result = await kind.send(row)
        except TimeoutError:
            result = queue.TIMED_OUT
        except Exception as error:
            # The message might quote what was sent.
            log.error("Cannot send %s: %s", row.id, type(error).__name__)
            result = Result("retry", "The server failed on this attempt.")
        wait_s = None
        if result.outcome == "retry" and (kind.for_ever or row.attempts <= len(kind.delays_s)):
            # Uneven, so that what failed together does not return together.
            wait_s = kind.delays_s[: row.attempts][-1] * random.uniform(0.9, 1.1)
            wait_s = max(wait_s, min(result.retry_after_s, MAX_RETRY_AFTER_S))
        # If this is lost, the claim runs out and the row is sent again.
        with suppress(SQLAlchemyError):
            await asyncio.to_thread(
                queue.settle, self._database, row, result, began_ms, self._clock_ms(), wait_s
            )
        return result.outcome == "delivered"
