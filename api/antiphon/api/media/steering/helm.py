"""Holds a media process's calls to the operator's orders. It does no I/O and reads no clock."""

import math
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from antiphon.api.fleet.control import WorkerReport
from antiphon.api.fleet.rollout.orders import Findings, Steer
from antiphon.api.media.call import Call
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import State
from antiphon.api.media.steering.charter import Charter
from antiphon.api.media.steering.course import switched_off
from antiphon.api.media.steering.shadows import Shadows

SWEEP_INTERVAL_S = 0.1
# How long a call on a worker that is switched off has for a handoff, before it fails over.
GRACE_S = 0.6
# Without word that the evidence is being stored, candidates get no new session after this long.
UNJUDGED_S = 5
# So that the calls which stay where they are keep their frames on time.
MOST_MOVING = 8


class Helm:
    """`is_strained` tells whether this process is getting short of time."""

    def __init__(
        self, calls: Collection[Call], relays: Iterable[Relay], is_strained: Callable[[], bool]
    ) -> None:
        self.charter = Charter()
        self._calls, self._shadows = calls, Shadows(self.charter, relays, is_strained)
        self._relays = relays
        self._judged_until_s, self._sweep_at_s = -math.inf, math.inf
        self._stopped_s: dict[Call, float] = {}

    def steer(self, request: Steer, now_s: float) -> Findings:
        charter, orders = self.charter, request.orders
        if request.current:
            self._judged_until_s = now_s + UNJUDGED_S
        charter.orders, before = orders, charter.orders
        if any(one.off or one.plans or one.mirrors for one in (orders, before)):
            self._sweep(now_s)
        evidence = dict(charter.evidence)
        charter.evidence.clear()
        mirrored = (
            call.session for call in self._started() if call.session.model in orders.mirrors
        )
        return Findings(evidence, list({session.caller.project_id for session in mirrored}))

    def tick(self, now_s: float) -> None:
        """Call it last, once the callers' frames are on their way."""
        if now_s >= self._sweep_at_s:
            self._sweep(now_s)
        if self._shadows.running:
            self._shadows.tick(now_s)

    def reports(self) -> dict[str, WorkerReport]:
        """Each says which engines it is closed to, so that readiness counts no slot there."""
        charter, relays = self.charter, list(self._relays)
        open_versions = {
            engine: {plan.pinned, plan.ramp and plan.ramp.version}
            for engine, plan in charter.orders.plans.items()
            if any(
                (one.version, one.duty) == (plan.pinned, "serving")
                and one.listed
                and engine in one.offers
                and not charter.bars(one, engine)
                for one in relays
            )
        }

        def closed(relay: Relay) -> tuple[str, ...]:
            return tuple(
                engine
                for engine in relay.offers
                if charter.bars(relay, engine)
                or relay.version not in open_versions.get(engine, [relay.version])
            )

        return {one.worker_id: replace(one.report(), closed=closed(one)) for one in relays}

    def _started(self) -> list[Call]:
        return [call for call in self._calls if call.session.state is State.RUNNING]

    def _sweep(self, now_s: float) -> None:
        charter, orders = self.charter, self.charter.orders
        charter.is_judged = now_s < self._judged_until_s
        leaving: list[Call] = []
        stopped_s = {}
        for call in self._started():
            seats, engine = call.seats, call.session.model
            seats.course.account(relay := seats.relay)
            if ("engine", engine) in orders.off:
                call.close("connection_lost", switched_off(engine))
                continue
            if (spare := call.session.crew.spare) and charter.bars(seats.of(spare.epoch), engine):
                seats.leave(spare.epoch)
            if relay and charter.stops(relay, engine):
                stopped_s[call] = self._stopped_s.get(call, now_s)
                leaving.insert(0, call)
            elif relay and self._is_unwanted(relay, engine):
                leaving.append(call)
        self._stopped_s = stopped_s
        self._move(leaving, now_s)
        self._shadows.sweep(self._started(), now_s)
        # A pin or a switch that nobody is waiting on needs only api's own rounds.
        busy = leaving or orders.mirrors or any(plan.ramp for plan in orders.plans.values())
        self._sweep_at_s = now_s + SWEEP_INTERVAL_S if busy else math.inf

    def _is_unwanted(self, relay: Relay, engine: str) -> bool:
        plan = self.charter.orders.plans.get(engine)
        withdrawn = plan is not None and plan.withdrawn == relay.version
        return withdrawn or self.charter.orders.reserves(relay.version)

    def _move(self, leaving: list[Call], now_s: float) -> None:
        room = MOST_MOVING - sum(call.seats.moving for call in leaving)
        for call in leaving:
            seats, crew = call.seats, call.session.crew
            if crew.lead and now_s - self._stopped_s.get(call, now_s) >= GRACE_S:
                seats.leave(crew.lead.epoch)
            elif room > 0 and not seats.moving:
                seats.move()
                room -= seats.moving
