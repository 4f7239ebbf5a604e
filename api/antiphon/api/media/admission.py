"""Refuses new calls while they would make the frames of running ones late.

Only new calls are asked about: sidebands, resumes and failovers belong to calls that were admitted.
"""

import math
import os
import time
from collections.abc import Collection

from antiphon.api.conversation.journal import Transport
from antiphon.api.media.call import Call
from antiphon.api.media.headroom import DEFAULT_LOAD_PERCENT, USUAL_COSTS, Headroom
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import State
from antiphon.api.protocol.errors import no_time
from antiphon.api.telemetry.readings import Strain

# How long room is kept for a socket that has yet to send `session.start`.
RESERVED_S = 2


class Admission:
    def __init__(self, calls: Collection[Call], relays: Collection[Relay]) -> None:
        percent = os.environ.get("ANTIPHON_MEDIA_LOAD_PERCENT") or DEFAULT_LOAD_PERCENT
        self._is_on = int(percent) > 0
        self.headroom = Headroom(int(percent) if self._is_on else math.inf)
        self._calls, self._relays = calls, relays
        self._reserved_until_s: dict[Call, float] = {}
        self._measured_s, self._cpu_s = time.monotonic(), time.thread_time()
        self._running_cost = 0.0

    @property
    def strain(self) -> Strain | None:
        if self._is_full():
            return "media"
        strained = [one.trips.is_strained for one in self._relays if one.listed and one.offers]
        return "workers" if self._is_on and strained and all(strained) else None

    def reserve(self, call: Call, transport: Transport) -> None:
        self.headroom.usual_cost += USUAL_COSTS[transport]
        self._reserved_until_s[call] = time.monotonic() + RESERVED_S
        call.seats.spares_strained = self._is_on
        call.seats.check_time = lambda: self._check(call)

    def end_span(self, now_s: float, had_late_tick: bool) -> None:
        self._reserved_until_s = {
            call: until_s
            for call, until_s in self._reserved_until_s.items()
            if now_s < until_s or call.session.state is State.OPENING
        }
        running_cost, cpu_s = self._recount(), time.thread_time()
        load = (cpu_s - self._cpu_s) / (now_s - self._measured_s)
        self.headroom.end_span(load, (self._running_cost + running_cost) / 2, had_late_tick)
        self._measured_s, self._cpu_s, self._running_cost = now_s, cpu_s, running_cost

    def _recount(self) -> float:
        """Returns the cost of the calls that run."""
        running_cost = coming_cost = 0.0
        for call in self._calls:
            if (session := call.session).state is State.CLOSED:
                continue
            if session.connected:
                running_cost += USUAL_COSTS[session.transport]
            elif session.state is State.RUNNING or call in self._reserved_until_s:
                coming_cost += USUAL_COSTS[session.transport]
        self.headroom.usual_cost = running_cost + coming_cost
        return running_cost

    def _is_full(self) -> bool:
        if self.headroom.is_full:
            # Calls that have ended since the last count must not keep others out.
            self._recount()
        return self.headroom.is_full

    def _check(self, call: Call) -> None:
        """For a session that starts, which may be long after its socket was admitted."""
        if call not in self._reserved_until_s:
            if self._is_full():
                raise no_time()
            self.reserve(call, call.session.transport)
