"""The worker's asyncio shell: it serves a scheduler to media, on a Unix socket and by TLS."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from antiphon.inference.engine import Engine
from antiphon.inference.link.connection import Connection, LinkError
from antiphon.inference.link.messages import (
    REGION_VARIABLE,
    VERSION_VARIABLE,
    Drain,
    Duty,
    Load,
    Survey,
    ToWorker,
    Welcome,
)
from antiphon.inference.link.tls import server_context
from antiphon.inference.scheduler import Scheduler
from antiphon.inference.stopwatch import Stopwatch

log = logging.getLogger(__name__)

_POLL_S = 0.05
# With no session moved for this long, it says so.
_STUCK_S = 5
# A gateway that has lost its power or its network closes nothing, and would keep its slots.
QUIET_LINK_S = 5


class _Worker:
    def __init__(self, worker_id: str, secret: str, engines: Mapping[str, Engine[Any]]) -> None:
        self._id, self._secret = worker_id, secret
        self._offers = {name: engine.offer for name, engine in engines.items()}
        self._scheduler = Scheduler(engines)
        self._stopwatch = Stopwatch(self._scheduler)
        self._links: set[Connection[ToWorker]] = set()
        self._duty: Duty = "serving"
        self._leaving = False
        # For each link from another machine, how many sweeps have found it quiet.
        self._quiet: dict[Connection[ToWorker], int] = {}
        self._labels = (
            os.environ.get(VERSION_VARIABLE, "").strip() or metadata.version("antiphon"),
            os.environ.get(REGION_VARIABLE, "").strip() or "default",
        )

    def accept(self, is_remote: bool = False) -> Connection[ToWorker]:
        def greet() -> None:
            self._links.add(link)
            if is_remote:
                self._quiet[link] = 0
            link.send(Welcome(self._id, self._offers, self._duty, *self._labels))

        def answer(message: ToWorker) -> None:
            if is_remote:
                self._quiet[link] = 0
            if isinstance(message, Drain | Survey):
                if isinstance(message, Drain):
                    self._drain(message.on or self._leaving)
                elif self._duty == "draining":
                    # It may be empty by now.
                    self._drain(True)
                link.send(Load(self._scheduler.sessions, self._duty))
            else:
                for reply in self._stopwatch.handle(link, message):
                    link.send(reply)

        def closed(fault: Exception | None) -> None:
            if fault:
                log.warning("Lost a media process: %s", fault)
            self._links.discard(link)
            self._quiet.pop(link, None)
            self._scheduler.disconnect(link)

        link: Connection[ToWorker] = Connection(
            "listener", self._secret, ToWorker, on_ready=greet, on_message=answer, on_close=closed
        )
        return link

    async def drop_quiet_links(self) -> None:
        """It counts sweeps and not time, so that a stall of its own is blamed on nobody."""
        while True:
            await asyncio.sleep(1)
            for link, sweeps in list(self._quiet.items()):
                self._quiet[link] = sweeps + 1
                if sweeps >= QUIET_LINK_S:
                    link.abort(LinkError(f"it said nothing for {QUIET_LINK_S} s"))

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
    worker_id: str,
    path: Path,
    secret: str,
    engines: Mapping[str, Engine[Any]],
    remote: socket.socket | None = None,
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
    if remote:
        tls = server_context(secret)
        await loop.create_server(
            lambda: worker.accept(True),
            sock=remote,
            ssl=tls,
            ssl_handshake_timeout=QUIET_LINK_S,
            backlog=2_048,
        )
    sweeping = asyncio.create_task(worker.drop_quiet_links())
    leaving = asyncio.create_task(leave_when_asked())
    await stop.wait()
    leaving.cancel()
    sweeping.cancel()
    loop.remove_reader(sys.stdin)
    server.close()
