"""Media's end of the link to one worker."""

import asyncio
import logging
import random
import time
from collections import Counter
from typing import TYPE_CHECKING

from antiphon.api.fleet.addresses import Address, dial
from antiphon.api.fleet.control import WorkerReport
from antiphon.api.media.input_buffer import FRAME_S
from antiphon.api.telemetry.trips import Trips
from antiphon.inference.link import messages as link
from antiphon.inference.link.connection import Connection, LinkError

if TYPE_CHECKING:
    from antiphon.api.media.seats import Seats
    from antiphon.api.media.steering.shadow import Shadow

log = logging.getLogger(__name__)

RECONNECT_S, MOST_RECONNECT_S = 0.05, 1
# A worker that other gateways share is asked for its load this often.
SURVEY_TICKS = 10
# An idle worker gets an empty tick this often. Each answer is its heartbeat.
IDLE_TICKS = 5
# Silence before its sessions go to other workers, before it gets no new one even if there is no
# other, and before it is given up.
FROZEN_S, SLOW_S, LOST_S = 0.4, 1, 3
# So that a drain leaves the other workers time for their own sessions.
MOST_HANDOFFS = 2


class Relay:
    def __init__(self, worker_id: str, address: Address, secret: str) -> None:
        self.worker_id = worker_id
        self.version = self.region = ""
        # By session ID and epoch.
        self.seats: dict[tuple[str, int], Seats] = {}
        self.shadows: dict[str, Shadow] = {}
        # Those that were opened for a session whose worker is dead or frozen.
        self.arrivals: list[tuple[str, int]] = []
        self.duty: link.Duty = "serving"
        self.late_frames = 0
        self.trips = Trips()
        self.address, self._secret = address, secret
        # Whether it may have new sessions, and its region's place among the gateway's.
        self.listed, self.distance = True, 0
        self._elsewhere: dict[str, int] = {}
        self._offers: dict[str, link.ModelOffer] = {}
        self._ticks = 0
        self._ticked_s = self._silent_s = 0.0
        self._listening = False
        self._told_of = ""

    @property
    def offers(self) -> dict[str, link.ModelOffer]:
        return self._offers if self._silent_s < SLOW_S else {}

    @property
    def frozen(self) -> bool:
        return self._silent_s >= FROZEN_S

    def count_arriving(self) -> int:
        seats = self.seats
        self.arrivals = [key for key in self.arrivals if key in seats and seats[key].arriving]
        return len(self.arrivals)

    def load(self, model: str) -> int:
        """Its sessions here, and those of that model on other media processes."""
        return len(self.seats) + self._elsewhere.get(model, 0)

    def looks_full(self, model: str) -> bool:
        """Only the worker can tell for sure, by refusing."""
        taken = self._elsewhere.get(model, 0) + self._sessions()[model]
        return taken >= self._offers[model].capacity

    @property
    def is_remote(self) -> bool:
        return isinstance(self.address, str)

    async def stay_connected(self) -> None:
        pause_s = RECONNECT_S
        while True:
            was_welcomed = await self._connect()
            grows = self.is_remote and not was_welcomed
            pause_s = min(2 * pause_s, MOST_RECONNECT_S) if grows else RECONNECT_S
            await asyncio.sleep(pause_s * random.uniform(0.5, 1))

    async def _connect(self) -> bool:
        closed: asyncio.Future[Exception | None] = asyncio.get_running_loop().create_future()
        self._link: Connection[link.FromWorker] = Connection(
            "connector",
            self._secret,
            link.FromWorker,
            on_message=self.receive,
            on_close=closed.set_result,
        )
        try:
            await dial(self.address, self._secret, self._link)
        except OSError as error:
            # A worker listens only once its models are loaded.
            self._listening, self._silent_s = False, 0
            self.lost(error)
            return False
        self._listening = True
        try:
            fault = await asyncio.shield(closed)
        finally:
            self._link.close()
        was_welcomed = bool(self._offers)
        self.lost(fault)
        return was_welcomed

    def send(self, message: link.ToWorker) -> None:
        self._link.send(message)

    def tick(self, frames: list[link.InputFrame], now_s: float) -> None:
        # A stall of our own, and the ticks that catch up after it, say nothing of the worker.
        self._silent_s += min(now_s - self._ticked_s, 2 * FRAME_S) * self._listening
        self._ticks, self._ticked_s = self._ticks + 1, now_s
        if not self._offers:
            return
        if self._silent_s >= LOST_S:
            self._link.abort(LinkError("it stopped answering"))
            return
        if frames or self._ticks % IDLE_TICKS == 0:
            self.send(link.Tick(frames, time.monotonic()))
        if self.is_remote and self._ticks % SURVEY_TICKS == 0:
            self.send(link.Survey())
        if self.frozen:
            for (_, epoch), seats in list(self.seats.items()):
                seats.frozen(epoch)
        elif self.duty == "draining":
            leading = [seats for seats in self.seats.values() if seats.relay is self]
            room = MOST_HANDOFFS - sum(seats.moving for seats in leading)
            for seats in leading:
                if room > 0 and not seats.moving:
                    seats.move()
                    room -= seats.moving

    def _sessions(self) -> Counter[str]:
        return Counter({key[0]: seats.model for key, seats in self.seats.items()}.values())

    def report(self) -> WorkerReport:
        return WorkerReport(
            capacity={model: offer.capacity for model, offer in self.offers.items()},
            offers=self._offers,
            sessions=dict(self._sessions()),
            elsewhere=self._elsewhere,
            listed=self.listed,
            late_frames=self.late_frames,
            duty=self.duty,
            silent_s=self._silent_s,
            version=self.version,
            region=self.region,
        )

    def receive(self, message: link.FromWorker) -> None:
        if isinstance(message, link.Output) and message.pace:
            self.trips.answered(message.pace, time.monotonic())
        self._silent_s = 0
        if isinstance(message, link.Load):
            self._elsewhere = dict(Counter(message.sessions) - self._sessions())
        elif isinstance(message, link.Welcome):
            if self.is_remote and message.worker_id != self.worker_id:
                raise LinkError(f"its address now belongs to {message.worker_id}")
            self._offers, self.duty, self._told_of = message.models, message.duty, ""
            self.version, self.region = message.version, message.region
        else:
            for answer in message.frames if isinstance(message, link.Output) else [message]:
                if seats := self.seats.get((answer.session_id, answer.epoch)):
                    seats.answered(answer)
                elif shadow := self.shadows.get(answer.session_id):
                    shadow.answered(answer)

    def lost(self, fault: Exception | None) -> None:
        if self.seats:
            cause = fault or "it hung up"
            log.warning("Lost %s with %d sessions: %s", self.worker_id, len(self.seats), cause)
        elif isinstance(fault, LinkError) and str(fault) != self._told_of:
            log.warning("Cannot use %s: %s", self.worker_id, fault)
            self._told_of = str(fault)
        self._offers, self.duty, self._elsewhere = {}, "serving", {}
        while self.shadows:
            self.shadows.popitem()[1].ending = "failed"
        for seats in dict.fromkeys(self.seats.values()):
            seats.lost(self)
