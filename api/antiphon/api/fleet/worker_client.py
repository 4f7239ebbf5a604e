"""Asks a worker for its load, or tells it to drain."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from antiphon.api.fleet.addresses import Address, dial
from antiphon.inference.link.connection import Connection, LinkError
from antiphon.inference.link.messages import Drain, FromWorker, Load, Survey, Welcome


class WorkerClient:
    """Every failure is an `OSError`, after which the client is of no further use."""

    welcome: Welcome

    def __init__(self, secret: str) -> None:
        self._answers = asyncio.Queue[FromWorker]()
        self.link: Connection[FromWorker] = Connection(
            "connector",
            secret,
            FromWorker,
            on_message=self._answers.put_nowait,
            on_close=lambda fault: self._answers.shutdown(),
        )

    async def ask(self, question: Drain | Survey, patience_s: float) -> Load:
        self.link.send(question)
        return await self.expect(Load, patience_s)

    async def expect[M: FromWorker](self, kind: type[M], patience_s: float) -> M:
        try:
            async with asyncio.timeout(patience_s):
                while not isinstance(answer := await self._answers.get(), kind):
                    pass
        except asyncio.QueueShutDown:
            raise LinkError("the worker hung up") from None
        return answer


@asynccontextmanager
async def reach(address: Address, secret: str, patience_s: float) -> AsyncIterator[WorkerClient]:
    client = WorkerClient(secret)
    await dial(address, secret, client.link)
    with closing(client.link):
        client.welcome = await client.expect(Welcome, patience_s)
        yield client
