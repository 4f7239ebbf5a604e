"""Which of the fleet's workers a media process links to. It does no I/O and reads no clock.

A link to each of 1,000 workers would fill media's tick with heartbeats. So each media process has
a shortlist, in an order of its own that spreads the gateways over the fleet.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b

from antiphon.api.fleet.control import Posting
from antiphon.api.fleet.leases import LEASE_S, MOST_BACKOFF_S, Lease
from antiphon.inference.link.messages import DUTIES

# For each region, version and model. Small workers are added until they have this many free slots.
LEAST_WORKERS, MOST_WORKERS, WANTED_SLOTS = 8, 32, 64
# A longer gap between two readings was an outage, during which no worker could renew.
_GAP_S = LEASE_S / 2
RECOVERY_S = LEASE_S + MOST_BACKOFF_S


class Directory:
    """`regions` are the gateway's own, and then those that it spills over to."""

    def __init__(self, regions: Sequence[str], models: Sequence[str]) -> None:
        self.regions, self._models = regions, models
        self._workers: dict[str, Lease] = {}
        self._read_s = self._lenient_until_s = -math.inf

    def take(self, live: Sequence[Lease], now_s: float) -> None:
        """After an outage, a worker that is missing is kept until it has had time to renew."""
        if self._workers and now_s - self._read_s > _GAP_S:
            self._lenient_until_s = now_s + RECOVERY_S
        kept = self._workers if now_s < self._lenient_until_s else {}
        self._workers, self._read_s = kept | {one.id: one for one in live}, now_s

    def shortlist(self, seed: str) -> list[Posting]:
        groups = defaultdict[tuple[str, str, str], list[Lease]](list)
        for one in sorted(self._workers.values(), key=lambda one: _lot(seed, one.id)):
            for model in one.capacity.keys() & self._models:
                groups[one.region, one.version, model].append(one)
        chosen = {}
        for (region, _, model), group in groups.items():
            group.sort(key=lambda one: (DUTIES.index(one.duty), not one.free(model)))
            slots = 0
            for count, one in enumerate(group[:MOST_WORKERS]):
                if count >= LEAST_WORKERS and (slots >= WANTED_SLOTS or not one.free(model)):
                    break
                slots += one.free(model)
                chosen[one.id] = Posting(one.id, one.address, self.regions.index(region))
        return list(chosen.values())


def _lot(seed: str, worker_id: str) -> bytes:
    return blake2b(f"{seed}/{worker_id}".encode(), digest_size=8).digest()
