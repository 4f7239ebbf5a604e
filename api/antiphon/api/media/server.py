"""A media process: its calls, their tick, and its links to workers and to api."""

import asyncio
import logging
import secrets
import socket
import time
from contextlib import suppress
from functools import partial

from antiphon.api.conversation.outbox import MAX_JOURNALS, Outbox
from antiphon.api.fleet import control, handover
from antiphon.api.fleet.roster import Roster
from antiphon.api.media.call import Call
from antiphon.api.media.clock import Clock
from antiphon.api.media.relay import Relay
from antiphon.api.media.session import Session
from antiphon.api.media.websocket import CLOSE_TIMEOUT_S, WebSocket, tune
from antiphon.api.protocol.errors import ServerError
from antiphon.api.protocol.limits import MAX_CONNECTIONS
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.messages import InputFrame

log = logging.getLogger(__name__)


class MediaServer:
    def __init__(self, media_id: str, roster: Roster) -> None:
        self._id, self._roster = media_id, roster
        self._boot_id = secrets.token_hex(8)
        self._relays = [
            Relay(worker_id, roster.link_path(worker_id), roster.link_secret)
            for worker_id in roster.ids("worker")
        ]
        self._sockets: dict[str, WebSocket] = {}
        self._outbox = Outbox()
        self._stopping = False
        self._clock = Clock(self._tick)

    async def run(self, stop: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(relay.stay_connected()) for relay in self._relays]
            running.append(tasks.create_task(self._take_sockets()))
            path = str(self._roster.link_path(self._id))
            listener = await loop.create_unix_server(self._accept_control, path)
            await stop.wait()
            await self._end_calls()
            listener.close()
            for task in running:
                task.cancel()

    async def _end_calls(self) -> None:
        """Closes every call, then gives clients and api a moment to hear of it."""
        self._stopping = True
        deadline_s = time.monotonic() + CLOSE_TIMEOUT_S
        while (self._sockets or self._outbox) and time.monotonic() < deadline_s:
            for client in list(self._sockets.values()):
                error = ServerError("server_shutting_down", "The server is shutting down.")
                client.call.close("connection_lost", error)
            await asyncio.sleep(0.01)

    @property
    def _accepting(self) -> bool:
        full = len(self._sockets) >= MAX_CONNECTIONS or len(self._outbox) >= MAX_JOURNALS
        return not (full or self._stopping)

    def _tick(self, now_s: float) -> None:
        clients = list(self._sockets.values())
        frames: dict[Relay, list[InputFrame]] = {relay: [] for relay in self._relays}
        for client in clients:
            if (frame := client.call.tick(now_s)) and client.call.relay:
                frames[client.call.relay].append(frame)
        for relay, batch in frames.items():
            relay.tick(batch)
        for client in clients:
            client.after_tick(now_s)

    async def _take_sockets(self) -> None:
        path = self._roster.handover_path(self._id)
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.setblocking(False)
            listener.bind(str(path))
            listener.listen(MAX_CONNECTIONS)
            async with asyncio.TaskGroup() as tasks:
                while True:
                    try:
                        line, _ = await asyncio.get_running_loop().sock_accept(listener)
                    except OSError as error:
                        log.warning("Cannot take a connection: %s", error)
                        await asyncio.sleep(1)
                    else:
                        tasks.create_task(self._adopt(line))

    async def _adopt(self, line: socket.socket) -> None:
        if not self._accepting:
            line.close()
            return
        # api or the client may have gone in the meantime.
        with suppress(OSError):
            client, given = await handover.take(line)
            with client:
                tune(client)
                now_s, session_id = time.monotonic(), f"live_{secrets.token_hex(16)}"
                models = self._roster.models
                session = Session(session_id, given.caller, models, now_s, time.time() - now_s)
                make_call = partial(Call, session, self._relays, self._outbox)
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: WebSocket(given.response, make_call, self._sockets), client.dup()
                )

    def _accept_control(self) -> Connection[control.Request]:
        link: Connection[control.Request] = Connection(
            "listener",
            self._roster.link_secret,
            control.Request,
            on_message=lambda request: link.send(self._answer(request)),
            on_close=lambda fault: None,
        )
        return link

    def _answer(self, request: control.Request) -> control.Answer:
        match request:
            case control.Ask():
                return control.Report(
                    boot_id=self._boot_id,
                    accepting=self._accepting,
                    connections=len(self._sockets),
                    late_ticks=self._clock.late_ticks,
                    workers={relay.worker_id: relay.report() for relay in self._relays},
                )
            case control.Follow():
                self._outbox.acknowledge(request.stored)
                return control.Pages(self._outbox.pages())
            case control.HangUp():
                if client := self._sockets.get(request.session_id):
                    client.call.close("close_requested")
                return control.Done()
