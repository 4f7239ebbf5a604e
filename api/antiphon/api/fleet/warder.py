"""Watches the engine process of `antiphon worker`, holds its lease and answers its probes."""

import asyncio
import socket
import time
from contextlib import closing, suppress
from http import HTTPStatus

from antiphon.api.fleet.leases import Lease
from antiphon.api.fleet.roster import Roster
from antiphon.api.fleet.supervisor import FROZEN_WORKER_S
from antiphon.api.fleet.tenancy import Tenancy
from antiphon.api.fleet.worker_client import reach
from antiphon.api.store.database import Database
from antiphon.inference.link.messages import Survey

SURVEY_INTERVAL_S = 0.1
_SLOW_S = 2
_PROBE_TIMEOUT_S = 5


class Warder:
    def __init__(
        self, roster: Roster, database: Database, blank: Lease, probes: socket.socket
    ) -> None:
        self._roster, self._probes = roster, probes
        self._blank = self._lease = blank
        self._tenancy = Tenancy(database, self._describe)
        # Since when the engine process has listened and not answered.
        self._asked_s: float | None = None
        self.loaded = asyncio.Event()

    async def run(self) -> None:
        server = await asyncio.start_server(self._answer_probe, sock=self._probes)
        try:
            with closing(server):
                await asyncio.gather(self._tenancy.run(), self._watch())
        finally:
            await self._tenancy.give_up()

    async def silences_s(self) -> dict[str, float]:
        return {self._blank.id: self._silent_s}

    @property
    def _silent_s(self) -> float:
        return 0 if self._asked_s is None else time.monotonic() - self._asked_s

    @property
    def _is_ready(self) -> bool:
        return bool(self._lease.capacity) and self._silent_s < _SLOW_S

    async def _describe(self) -> list[Lease]:
        return [self._lease if self._is_ready else self._blank]

    async def _watch(self) -> None:
        path, secret = self._roster.link_path(self._blank.id), self._roster.link_secret
        while True:
            with suppress(OSError):
                async with reach(path, secret, 2 * FROZEN_WORKER_S) as worker:
                    offers = worker.welcome.models
                    capacity = {model: offer.capacity for model, offer in offers.items()}
                    while True:
                        self._asked_s = time.monotonic()
                        load = await worker.ask(Survey(), 2 * FROZEN_WORKER_S)
                        self._asked_s = None
                        self._lease = self._blank._replace(
                            duty=load.duty, capacity=capacity, sessions=load.sessions
                        )
                        self.loaded.set()
                        await asyncio.sleep(SURVEY_INTERVAL_S)
            self._lease, self._asked_s = self._blank, None
            await asyncio.sleep(SURVEY_INTERVAL_S)

    async def _answer_probe(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _PROBE_TIMEOUT_S)
            match head.split()[1:2]:
                case [b"/health/live"]:
                    status = HTTPStatus.OK
                case [b"/health/ready"]:
                    status = HTTPStatus.OK if self._is_ready else HTTPStatus.SERVICE_UNAVAILABLE
                case _:
                    status = HTTPStatus.NOT_FOUND
            line = f"HTTP/1.1 {status.value} {status.phrase}"
            writer.write(f"{line}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
