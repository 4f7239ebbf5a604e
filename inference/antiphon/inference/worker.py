"""The worker's asyncio shell: it serves a scheduler to media processes on a Unix socket."""

import asyncio
import logging
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from antiphon.inference.engine import Engine
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.messages import ToWorker, Welcome
from antiphon.inference.scheduler import Scheduler

log = logging.getLogger(__name__)


async def serve(
    worker_id: str, path: Path, secret: str, engines: Mapping[str, Engine[Any]]
) -> None:
    """Runs until SIGTERM, or until standard input ends, which means that the parent is gone."""
    scheduler = Scheduler(engines)
    welcome = Welcome(worker_id, {name: engine.offer for name, engine in engines.items()})

    def accept() -> Connection[ToWorker]:
        def answer(message: ToWorker) -> None:
            for reply in scheduler.handle(link, message):
                link.send(reply)

        def closed(fault: Exception | None) -> None:
            if fault:
                log.warning("Lost a media process: %s", fault)
            scheduler.disconnect(link)

        link: Connection[ToWorker] = Connection(
            "listener",
            secret,
            ToWorker,
            on_ready=lambda: link.send(welcome),
            on_message=answer,
            on_close=closed,
        )
        return link

    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_reader(sys.stdin, stop.set)
    server = await loop.create_unix_server(accept, path)
    await stop.wait()
    loop.remove_reader(sys.stdin)
    server.close()
