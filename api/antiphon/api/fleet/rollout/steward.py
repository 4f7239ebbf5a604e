"""One gateway's part: it passes the stored orders to media, and stores what media has found.

Reading, steering and storing run apart. So neither a frozen media process nor a wait for the lock
holds up a kill switch.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Collection, Mapping
from contextlib import suppress

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import defer

from antiphon.api.fleet.follower import Follower
from antiphon.api.fleet.rollout import ramps, shadows, switches, trials
from antiphon.api.fleet.rollout.orders import Mirror, Orders, Plan, Share, Steer
from antiphon.api.fleet.rollout.tally import Evidence
from antiphon.api.store.database import Database
from antiphon.api.store.rollout_tables import PinRow, RolloutRow, ShadowRow
from antiphon.api.store.tables import Project

log = logging.getLogger(__name__)

READ_INTERVAL_S = 0.4
STORE_INTERVAL_S = 1
# A gateway that could not store for this long is not being judged.
_UNJUDGED_S = 5


def read_orders(database: Database, project_ids: Collection[str] = ()) -> Orders:
    ramp, run = RolloutRow, ShadowRow
    # In one statement, so that a ramp's end and its pin's change are seen together.
    pins = select(PinRow, ramp.id, ramp.version, ramp.percent).outerjoin(
        ramp, ramp.live_engine == PinRow.engine
    )
    runs = select(run).options(defer(run.state)).where(run.live_engine.is_not(None))
    willing = select(Project.id).where(Project.id.in_(project_ids), Project.allow_shadows)
    with database() as db:
        plans = {}
        for pin, ramp_id, version, percent in db.execute(pins):
            share = Share(ramp_id, version, percent) if ramp_id else None
            plans[pin.engine] = Plan(pin.version, pin.withdrawn, share)
        mirrors = {
            one.engine: Mirror(one.id, one.candidate_engine, one.version, one.percent)
            for one in db.scalars(runs)
        }
        consenting = frozenset(db.scalars(willing) if project_ids else ())
        return Orders(switches.read(db), plans, mirrors, consenting)


def store_evidence(
    database: Database, news: Mapping[str, Evidence], now_s: float | None = None
) -> bool:
    """Judges every ramp too. False if another gateway is at it, and nothing was stored."""
    with database.begin() as db:
        if not trials.lock(db, wait=False):
            return False
        now_s = trials.now_s(db) if now_s is None else now_s
        for row in trials.live(db, RolloutRow):
            ramps.judge(db, row, news.get(row.id, Evidence()), now_s)
        for run in trials.live(db, ShadowRow):
            if run.id in news:
                shadows.add(run, news[run.id])
    return True


class Steward:
    def __init__(self, database: Database, followers: Collection[Follower]) -> None:
        self.orders = Orders()
        self._adopt(read_orders(database))
        self._database, self._followers = database, followers
        self._news: dict[str, Evidence] = {}
        self._project_ids: dict[str, list[str]] = {}
        self._stored_s = -math.inf
        self._wakes = {follower: asyncio.Event() for follower in followers}
        for follower in followers:
            follower.greeting = lambda: Steer(self.orders, current=False)

    async def run(self) -> None:
        await asyncio.gather(self._read(), self._store(), *map(self._steer, self._followers))

    def _adopt(self, orders: Orders) -> None:
        for kind, name in sorted(orders.off ^ self.orders.off):
            state = "off" if (kind, name) in orders.off else "on"
            log.warning("The %s %s is switched %s.", kind, name, state)
        self.orders = orders

    async def _read(self) -> None:
        while True:
            project_ids = {one for ids in self._project_ids.values() for one in ids}
            # The followers report that the database is away. The last orders hold meanwhile.
            with suppress(SQLAlchemyError):
                self._adopt(await asyncio.to_thread(read_orders, self._database, project_ids))
                for wake in self._wakes.values():
                    wake.set()
            await asyncio.sleep(READ_INTERVAL_S)

    async def _steer(self, follower: Follower) -> None:
        wake = self._wakes[follower]
        while True:
            await wake.wait()
            wake.clear()
            current = time.monotonic() - self._stored_s < _UNJUDGED_S
            if findings := await follower.steer(Steer(self.orders, current)):
                self._project_ids[follower.media_id] = findings.project_ids
                self._keep(findings.evidence)

    async def _store(self) -> None:
        while True:
            news, self._news = self._news, {}
            stored = not (self.orders.mirrors or any(p.ramp for p in self.orders.plans.values()))
            with suppress(SQLAlchemyError):
                stored = stored or await asyncio.to_thread(store_evidence, self._database, news)
            if stored:
                self._stored_s = time.monotonic()
            else:
                self._keep(news)
            # At random, so that gateways do not meet at the lock each time.
            await asyncio.sleep(STORE_INTERVAL_S * random.uniform(0.5 if stored else 0.1, 1))

    def _keep(self, news: Mapping[str, Evidence]) -> None:
        for trial_id, evidence in news.items():
            self._news.setdefault(trial_id, Evidence()).add(evidence)
