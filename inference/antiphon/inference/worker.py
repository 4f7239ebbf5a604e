"""The worker's asyncio shell: it serves a scheduler to media processes on a Unix socket."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from antiphon.inference.engine import Engine
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.messages import Drain, Duty, Load, ToWorker, Welcome
from antiphon.inference.scheduler import Scheduler
from antiphon.inference.stopwatch import Stopwatch

log = logging.getLogger(__name__)

_POLL_S = 0.05
# With no session moved for this long, it says so.
_STUCK_S = 5


class _Worker:
    def __init__(self, worker_id: str, secret: str, engines: Mapping[str, Engine[Any]]) -> None:
        self._id, self._secret = worker_id, secret
        self._offers = {name: engine.offer for name, engine in engines.items()}
        self._scheduler = Scheduler(engines)
        self._stopwatch = Stopwatch(self._scheduler)
        self._links: set[Connection[ToWorker]] = set()
        self._duty: Duty = "serving"
        self._leaving = False
        self._labels = (
            os.environ.get("ANTIPHON_WORKER_VERSION", "").strip() or metadata.version("antiphon"),
            os.environ.get("ANTIPHON_REGION", "").strip() or "default",
        )

    def accept(self) -> Connection[ToWorker]:
        def greet() -> None:
            self._links.add(link)
            link.send(Welcome(self._id, self._offers, self._duty, *self._labels))

        def answer(message: ToWorker) -> None:
            if isinstance(message, Drain):
                self._drain(message.on or self._leaving)
                link.send(Load(self._scheduler.sessions, self._duty))
            else:
                for reply in self._stopwatch.handle(link, message):
                    link.send(reply)

        def closed(fault: Exception | None) -> None:
            if fault:
                log.warning("Lost a media process: %s", fault)
            self._links.discard(link)
            self._scheduler.disconnect(link)

        link: Connection[ToWorker] = Connection(
            "listener", self._secret, ToWorker, on_ready=greet, on_message=answer, on_close=closed
        )
        return link

    async def leave(self) -> None:
        """Returns once all its sessions have moved or ended."""
        self._leaving = True
        self._drain(True)
        known, polls = 0, 0
        while left := self._scheduler.sessions.total():
            if left != known:
                log.warning("Draining. Sessions left: %d", left)
                known, polls = left, 0
            elif (polls := polls + 1) == _STUCK_S // _POLL_S:
                log.warning("No other worker has taken the rest yet, so this one goes on serving.")
            await asyncio.sleep(_POLL_S)

    def _drain(self, on: bool) -> None:
        emptied = not (self._leaving or self._scheduler.sessions)
        duty: Duty = "serving" if not on else "drained" if emptied else "draining"
        if duty != self._duty:
            self._duty = duty
            for link in self._links:
                link.send(Welcome(self._id, self._offers, duty, *self._labels))


async def serve(
    worker_id: str, path: Path, secret: str, engines: Mapping[str, Engine[Any]]
) -> None:
    """Drains and returns on SIGTERM. It returns at once if its input ends: the parent is gone."""
    worker, loop = _Worker(worker_id, secret, engines), asyncio.get_running_loop()
    stop, terminated = asyncio.Event(), asyncio.Event()

    async def leave_when_asked() -> None:
        await terminated.wait()
        await worker.leave()
        stop.set()

    loop.add_signal_handler(signal.SIGTERM, terminated.set)
    loop.add_reader(sys.stdin, stop.set)
    server = await loop.create_unix_server(worker.accept, path)
    leaving = asyncio.create_task(leave_when_asked())
    await stop.wait()
    leaving.cancel()
    loop.remove_reader(sys.stdin)
    server.close()
