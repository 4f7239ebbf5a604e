"""The orders that one media process follows, and the evidence that it has yet to hand in."""

from collections import defaultdict
from typing import TYPE_CHECKING

from antiphon.api.fleet.rollout.orders import Orders
from antiphon.api.fleet.rollout.tally import Evidence

if TYPE_CHECKING:
    from antiphon.api.media.relay import Relay


class Charter:
    def __init__(self) -> None:
        self.orders = Orders()
        # Whether api is storing the evidence. If not, nothing could roll a candidate back.
        self.is_judged = False
        self.evidence = defaultdict[str, Evidence](Evidence)

    def stops(self, relay: Relay, engine: str) -> bool:
        return self.orders.stops(engine, relay.version, relay.worker_id, relay.region)

    def bars(self, relay: Relay, engine: str) -> bool:
        """Whether no caller may be put there, come what may."""
        return self.stops(relay, engine) or self.orders.reserves(relay.version)
