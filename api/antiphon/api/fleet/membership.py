"""A gateway's part in the fleet: its lease, its media's workers, and its leaving."""

import asyncio
import logging
import math
import random
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version

from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.configuration.baselines import configured
from antiphon.api.configuration.fingerprint import share_of
from antiphon.api.fleet import control, estate, leases
from antiphon.api.fleet.directory import Directory
from antiphon.api.fleet.follower import Follower
from antiphon.api.fleet.leases import Lease
from antiphon.api.fleet.roster import Member, Roster
from antiphon.api.fleet.tenancy import Tenancy, claim
from antiphon.api.records.checkpoints import DEAD_AFTER_MS
from antiphon.api.store.database import Database

log = logging.getLogger(__name__)

READ_INTERVAL_S, SETTLE_INTERVAL_S = 0.5, 5
# A load balancer needs this long to stop sending clients back here.
SHED_AFTER_S = 2
# From each media process, so that the other gateways are not rushed.
SHED_INTERVAL_S, SHED_CALLS = 0.25, 5


class Membership:
    def __init__(self, roster: Roster, database: Database, followers: Collection[Follower]) -> None:
        self._roster, self._database, self._followers = roster, database, followers
        self._directory = Directory([roster.region, *roster.spill], roster.models)
        self._shortlists: dict[Follower, list[control.Posting]] = {}
        self._strangers: set[str] = set()
        self._own = Lease(
            id=roster.gateway_id,
            role="gateway",
            region=roster.region,
            version=version("antiphon"),
            address=roster.peer_address,
            secret_tag=leases.tag_of(roster.link_secret),
            duty="serving",
            capacity={},
            sessions={},
        )
        self._own = configured(database, self._own, share_of(roster.options, None))
        private = self._own._replace(private_to=self._own.id, role="worker")
        self._blanks = {
            one.id: configured(
                database, private._replace(id=one.id), share_of(roster.options, one.version)
            )
            for one in roster.members
            if one.role == "worker"
        }
        self.tenancy = Tenancy(database, self._describe)
        if roster.is_shared:
            claim(database, self._own)

    async def run(self) -> None:
        chores = [self.tenancy.run(), self._settle_estates()]
        if self._roster.is_shared:
            chores += [self._read_workers(), self._post_workers(), self._shed()]
        await asyncio.gather(*chores)

    @property
    def _is_leaving(self) -> bool:
        return any(follower.retiring for follower in self._followers)

    async def _describe(self) -> list[Lease]:
        """It stands for the workers of `antiphon serve` too, as its media processes see them."""
        reports = [one.last_report for one in self._followers if one.connected and one.last_report]
        shares = [(key, share) for report in reports for key, share in report.workers.items()]
        own = self._own._replace(
            duty="draining" if self._is_leaving else "serving",
            sessions=_total([share for _, share in shares]),
        )
        workers = (member for member in self._roster.members if member.role == "worker")
        return [
            own,
            *(self._private(one, [s for key, s in shares if key == one.id]) for one in workers),
        ]

    def _private(self, worker: Member, shares: list[control.WorkerReport]) -> Lease:
        heard = next((share for share in shares if share.capacity), None)
        return self._blanks[worker.id]._replace(
            version=heard.version if heard else worker.version,
            duty=heard.duty if heard else "serving",
            capacity=heard.capacity if heard else {},
            sessions=_total(shares),
        )

    async def _read_workers(self) -> None:
        failures = 0
        while True:
            try:
                self._shortlists = await asyncio.to_thread(self._read)
                failures = 0
            except SQLAlchemyError:
                failures += 1
            await asyncio.sleep(leases.pause_s(failures) if failures else READ_INTERVAL_S)

    def _read(self) -> dict[Follower, list[control.Posting]]:
        found = leases.shared_workers(self._database, self._directory.regions)
        strangers = {one.id for one in found if one.secret_tag != self._own.secret_tag}
        for worker_id in sorted(strangers - self._strangers):
            log.warning("The worker %s has another link secret, and gets no calls.", worker_id)
        self._strangers = strangers
        self._directory.take([one for one in found if one.id not in strangers], time.monotonic())
        return {
            follower: self._directory.shortlist(f"{self._own.id}/{follower.media_id}")
            for follower in self._followers
        }

    async def _post_workers(self) -> None:
        """Apart from the reading, so that media that restarts during an outage has workers too."""
        told: dict[Follower, object] = {}
        while True:
            for follower, postings in self._shortlists.items():
                news = follower.last_report and follower.last_report.boot_id, postings
                if told.get(follower) != news and await follower.post(postings):
                    told[follower] = news
            await asyncio.sleep(READ_INTERVAL_S / 10)

    async def _shed(self) -> None:
        """Sends resumable calls away, provided that another gateway could take them."""
        since_s = math.inf
        while True:
            await asyncio.sleep(SHED_INTERVAL_S)
            if not self._is_leaving:
                continue
            since_s = min(since_s, time.monotonic())
            with suppress(SQLAlchemyError):
                is_due = time.monotonic() - since_s >= SHED_AFTER_S
                holding = [one for one in self._followers if one.has_resumable]
                if is_due and holding and await asyncio.to_thread(self._has_successor):
                    for follower in holding:
                        await follower.shed(SHED_CALLS)

    def _has_successor(self) -> bool:
        with self._database() as db:
            gateways = leases.live(db, "gateway")
        return any(one.duty == "serving" and one.id != self._own.id for one in gateways)

    async def _settle_estates(self) -> None:
        """After an outage, the other gateways get as long to renew as they would have had."""
        watching_since_s = looked_s = time.monotonic()
        while True:
            await asyncio.sleep(SETTLE_INTERVAL_S * random.uniform(0.5, 1))
            try:
                await asyncio.to_thread(leases.find, self._database, "gateway", self._own.id)
                if time.monotonic() - looked_s > 2 * SETTLE_INTERVAL_S:
                    watching_since_s = time.monotonic()
                judges = 1000 * (time.monotonic() - watching_since_s) >= DEAD_AFTER_MS
                if judges and (closed := await asyncio.to_thread(estate.settle, self._database)):
                    log.warning("Closed %d sessions of gateways that are gone.", closed)
            except SQLAlchemyError:
                watching_since_s = time.monotonic()
            looked_s = time.monotonic()


def _total(shares: list[control.WorkerReport]) -> dict[str, int]:
    return dict(sum((Counter(share.sessions) for share in shares), Counter[str]()))
