"""Media's end of the link to one worker."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from antiphon.api.fleet.control import WorkerReport
from antiphon.inference.link import messages as link
from antiphon.inference.link.connection import Connection, LinkError

if TYPE_CHECKING:
    from antiphon.api.media.call import Call

log = logging.getLogger(__name__)

RECONNECT_S = 0.05
# An idle worker gets an empty tick this often, to show that it is alive.
IDLE_TICKS = 10
# Ticks without an answer before a worker gets no new session, and before it loses those it has.
SLOW_TICKS = 50
FROZEN_TICKS = 150


class Relay:
    def __init__(self, worker_id: str, path: Path, secret: str) -> None:
        self.worker_id = worker_id
        self.calls: dict[str, Call] = {}
        self._path, self._secret = path, secret
        self._offers: dict[str, link.ModelOffer] = {}
        self._ticks = self._silent_ticks = self._past_late_frames = 0

    @property
    def offers(self) -> dict[str, link.ModelOffer]:
        return self._offers if self._silent_ticks < SLOW_TICKS else {}

    async def stay_connected(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            closed: asyncio.Future[Exception | None] = loop.create_future()
            self._link: Connection[link.FromWorker] = Connection(
                "connector",
                self._secret,
                link.FromWorker,
                on_message=self._receive,
                on_close=closed.set_result,
            )
            # A worker listens only once its models are loaded.
            with suppress(OSError):
                await loop.create_unix_connection(lambda: self._link, str(self._path))
                self._lost(await asyncio.shield(closed))
            await asyncio.sleep(RECONNECT_S)

    def send(self, message: link.ToWorker) -> None:
        self._link.send(message)

    def release(self, call: Call) -> None:
        del self.calls[call.session.id]
        if stream := call.session.stream:
            self._past_late_frames += stream.pacer.late_frames
            stream.pacer.late_frames = 0
        self.send(link.Close(call.session.id, call.session.epoch))

    def tick(self, frames: list[link.InputFrame]) -> None:
        if not self._offers:
            return
        self._ticks += 1
        self._silent_ticks += 1
        if self._silent_ticks >= FROZEN_TICKS:
            self._link.abort(LinkError("it stopped answering"))
        elif frames or self._ticks % IDLE_TICKS == 0:
            self.send(link.Tick(frames))

    def report(self) -> WorkerReport:
        sessions = [call.session for call in self.calls.values()]
        return WorkerReport(
            capacity={model: offer.capacity for model, offer in self.offers.items()},
            voices={model: {**offer.voices} for model, offer in self._offers.items()},
            sessions=dict(Counter(session.model for session in sessions)),
            late_frames=self._past_late_frames
            + sum(session.stream.pacer.late_frames for session in sessions if session.stream),
        )

    def _receive(self, message: link.FromWorker) -> None:
        self._silent_ticks = 0
        if isinstance(message, link.Welcome):
            self._offers = message.models
            return
        for answer in message.frames if isinstance(message, link.Output) else [message]:
            call = self.calls.get(answer.session_id)
            if call and call.session.epoch == answer.epoch:
                call.from_worker(answer)

    def _lost(self, fault: Exception | None) -> None:
        if self.calls:
            cause = fault or "it hung up"
            log.warning("Lost %s with %d sessions: %s", self.worker_id, len(self.calls), cause)
        self._offers = {}
        for call in list(self.calls.values()):
            call.worker_lost()
