"""The chores that keep records as their projects' settings say."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.records import erasure
from antiphon.api.records.recordings import Recordings
from antiphon.api.store.database import Database, first_line

log = logging.getLogger(__name__)

SETTLE_INTERVAL_S = 2
LOG_INTERVAL_S = 5
RETENTION_INTERVAL_S = 60
# Between the batches of a backlog, so that calls get their turn at the database.
_BREATHER_S = 0.05


async def sweep(database: Database, recordings: Recordings) -> None:
    async def enforce_retention() -> int:
        await asyncio.to_thread(recordings.remove_strays, time.time() - erasure.DAY_S)
        return await asyncio.to_thread(erasure.delete_expired, database, time.time())

    async def empty_log() -> None:
        await asyncio.to_thread(erasure.empty_write_ahead_log, database)

    await asyncio.gather(
        _repeat(recordings.settle_all, SETTLE_INTERVAL_S),
        _repeat(enforce_retention, RETENTION_INTERVAL_S),
        _repeat(empty_log, LOG_INTERVAL_S),
    )


async def _repeat(chore: Callable[[], Awaitable[int | None]], interval_s: float) -> None:
    """A chore returns how much it did, and is repeated at once until that is nothing."""
    failing = False
    while True:
        done = None
        try:
            done, failing = await chore(), False
        except (SQLAlchemyError, OSError) as error:
            if not failing:
                log.warning("Cannot tidy the records yet: %s", first_line(error))
            failing = True
        await asyncio.sleep(_BREATHER_S if done else interval_s)
