"""api's side of telemetry: it collects media's readings, and renders them for a scrape."""

import asyncio
import time
from collections.abc import Collection

from prometheus_client import REGISTRY, generate_latest

from antiphon.api.fleet.follower import Follower
from antiphon.api.telemetry.families import Families
from antiphon.api.telemetry.totals import Totals

# Workers are compared this often, even if nothing scrapes.
COLLECT_INTERVAL_S = 5


class Monitor:
    def __init__(self, followers: Collection[Follower]) -> None:
        self.totals = Totals()
        self._followers = followers
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(COLLECT_INTERVAL_S)
            async with self._turn:
                await self._collect()

    async def exposition(self) -> bytes:
        """Also has whatever other code in this process has put in the default registry."""
        async with self._turn:
            await self._collect()
            return await asyncio.to_thread(self._render)

    async def _collect(self) -> None:
        readings = await asyncio.gather(*(one.readings() for one in self._followers))
        ids = (one.media_id for one in self._followers)
        self.totals.add(dict(zip(ids, readings, strict=True)), time.monotonic())

    def _render(self) -> bytes:
        return generate_latest(Families(self.totals)) + generate_latest(REGISTRY)
