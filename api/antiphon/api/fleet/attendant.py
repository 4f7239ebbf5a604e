"""api's end of the link on which one media process sends delegation's jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from antiphon.api.delegation.jobs import HEARTBEAT_S, Attend, Drop, News, Order, Progress
from antiphon.api.fleet.follower import RECONNECT_S
from antiphon.api.fleet.roster import Roster
from antiphon.inference.link.connection import Connection

type CarryOut = Callable[[Order, Callable[[News], None]], Awaitable[None]]


async def attend(media_id: str, roster: Roster, carry_out: CarryOut) -> None:
    while True:
        await _Attendant(roster.link_secret, carry_out).run(str(roster.link_path(media_id)))
        await asyncio.sleep(RECONNECT_S)


class _Attendant:
    """Lasts as long as one connection, and so do its jobs."""

    def __init__(self, secret: str, carry_out: CarryOut) -> None:
        self._carry_out = carry_out
        self._jobs: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._ready, self._closed = asyncio.Event(), asyncio.Event()
        self._link: Connection[Order | Drop] = Connection(
            "connector",
            secret,
            Order | Drop,
            on_ready=self._ready.set,
            on_message=self._receive,
            on_close=lambda fault: self._closed.set(),
        )

    async def run(self, path: str) -> None:
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: self._link, path)
        except OSError:
            return
        beating = asyncio.create_task(self._beat())
        try:
            await self._closed.wait()
        finally:
            self._link.close()
            for task in (tasks := [beating, *self._jobs.values()]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _beat(self) -> None:
        await self._ready.wait()
        while True:
            self._link.send(Attend())
            await asyncio.sleep(HEARTBEAT_S)

    def _receive(self, message: Order | Drop) -> None:
        key = message.session_id, message.number
        if isinstance(message, Order):
            self._jobs[key] = task = asyncio.create_task(self._work(message))
            task.add_done_callback(lambda _: self._jobs.pop(key))
        else:
            with suppress(KeyError):
                self._jobs[key].cancel()

    async def _work(self, order: Order) -> None:
        key = order.session_id, order.number
        await self._carry_out(order, lambda news: self._link.send(Progress(*key, news)))
