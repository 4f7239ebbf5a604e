"""A media process: its switchboard, its clock, and its links to workers and to api."""

import asyncio
import logging
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from antiphon.api.delegation import jobs
from antiphon.api.fleet import control, handover
from antiphon.api.fleet.roster import Roster
from antiphon.api.media.clock import Clock
from antiphon.api.media.links import Links
from antiphon.api.media.switchboard import Switchboard
from antiphon.api.media.websocket import tune
from antiphon.api.protocol.errors import blocked, connection_replaced, shutting_down
from antiphon.api.protocol.limits import CLOSE_TIMEOUT_S
from antiphon.api.telemetry.readings import Read
from antiphon.inference.link.connection import Connection
from antiphon.inference.link.entries import Record

log = logging.getLogger(__name__)


class MediaServer:
    def __init__(self, media_id: str, roster: Roster, udp: socket.socket) -> None:
        self._id, self._roster = media_id, roster
        self._boot_id = secrets.token_hex(8)
        self._links = Links(roster)
        self._relays, self._retiring = self._links.relays, False
        self._ticket_used = asyncio.Event()
        self._board = Switchboard(udp, roster.models, self._relays, self._ticket_used.set)
        self._clock = Clock(self._board.tick, self._board.punctuality)
        self._tasks = asyncio.TaskGroup()

    async def run(self, stop: asyncio.Event) -> None:
        loop = asyncio.get_running_loop()
        async with self._tasks as tasks:
            running = [tasks.create_task(self._links.run())]
            running.append(
                tasks.create_task(
                    handover.accept(self._roster.handover_path(self._id), self._adopt)
                )
            )
            path = str(self._roster.link_path(self._id))
            listener = await loop.create_unix_server(self._accept_control, path)
            await stop.wait()
            await self._end_calls()
            listener.close()
            self._ticket_used.set()
            for task in running:
                task.cancel()

    async def _end_calls(self) -> None:
        """Closes every call, then gives clients and api a moment to hear of it."""
        board, deadline_s = self._board, time.monotonic() + CLOSE_TIMEOUT_S
        board.end_calls()
        while time.monotonic() < deadline_s and (
            board.connections or board.outbox or board.outbox.tapes.open
        ):
            await asyncio.sleep(0.01)
            board.end_calls()

    async def _adopt(self, line: socket.socket) -> None:
        if not self._board.accepting:
            line.close()
            return
        # api or the client may have gone in the meantime.
        with suppress(OSError):
            client, given = await handover.take(line, control.Handover, self._board.wants)
            with client:
                tune(client)
                await self._board.adopt(client, given)

    def _accept_control(self) -> Connection[control.Request]:
        link: Connection[control.Request] = Connection(
            "listener",
            self._roster.link_secret,
            control.Request,
            on_message=lambda request: self._serve(request, link.send),
            on_close=lambda fault: self._board.dispatch.lose(link.send),
        )
        return link

    def _serve(self, request: control.Request, answer: Callable[[Record], None]) -> None:
        board = self._board
        match request:
            case jobs.Progress():
                board.dispatch.take(request)
            case jobs.Attend():
                board.dispatch.attend(answer, time.monotonic())
            case control.Ask():
                answer(self._report())
            case control.Post():
                self._links.post(request.postings)
                answer(control.Done())
            case control.Retire():
                self._retiring = True
                for one in [one for one in board.calls.values() if one.tether][: request.resumable]:
                    one.release(shutting_down())
                answer(self._report())
            case control.Follow():
                board.outbox.acknowledge(request.stored)
                answer(control.Pages(board.outbox.pages()))
            case control.DatabaseFull():
                for one in board.calls.values():
                    one.session.database_full()
                answer(control.Done())
            case control.Collect():
                tapes = board.outbox.tapes
                tapes.acknowledge(request.stored, request.discarded)
                answer(control.Takes(tapes.takes(), list(tapes.open)))
            case control.HangUp():
                if (call := board.calls.get(request.session_id)) and request.blocked:
                    call.close("content", blocked())
                elif call:
                    call.close("close_requested")
                answer(control.Done())
            case control.Count():
                answer(board.census())
            case control.Steer():
                answer(board.steer(request))
            case Read():
                answer(board.readings())
            case control.Enforce():
                board.enforce(request.verdicts)
                answer(control.Done())
            case control.Begin():
                board.begin(request, answer)
            case control.Bequeath():
                board.bequeath(request)
                answer(control.Done())
            case control.Revive():
                with suppress(RuntimeError):
                    self._tasks.create_task(self._revive(request, answer))
            case control.Rejoin():
                answer(board.rejoin(request))
            case control.Release():
                if call := board.calls.get(request.session_id):
                    call.release(connection_replaced())
                answer(control.Done())
            case control.Evict():
                board.evict(request.epochs)
                answer(control.Done())
            case control.Find():
                answer(board.find(request.session_id))
            case control.AwaitTickets():
                # The group takes no more tasks once the process is about to exit.
                with suppress(RuntimeError):
                    self._tasks.create_task(self._offer_tickets(answer))
            case control.Deny():
                if (peer := board.port.peers.get(request.peer_id)) and peer.call is None:
                    peer.finish()
                answer(control.Done())

    async def _revive(
        self, request: control.Revive, answer: Callable[[control.Answer], None]
    ) -> None:
        answer(await self._board.revive(request))

    async def _offer_tickets(self, answer: Callable[[control.Answer], None]) -> None:
        """Each answer lists all that still wait, so an api that restarts misses none."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._ticket_used.wait(), control.ANSWER_TIMEOUT_S / 4)
        self._ticket_used.clear()
        peers = self._board.port.peers.values()
        answer(control.Tickets([one.id for one in peers if not (one.call or one.finished)]))

    def _report(self) -> control.Report:
        return control.Report(
            boot_id=self._boot_id,
            identity=self._board.port.identity,
            accepting=self._board.accepting and not self._retiring,
            calls=len(self._board.calls),
            retiring=self._retiring,
            unstored=len(self._board.outbox) + len(self._board.outbox.tapes.open),
            connections=self._board.connections,
            late_ticks=self._board.punctuality.late_ticks,
            strain=self._board.admission.strain,
            workers=self._board.helm.reports(),
            has_resumable=any(call.tether for call in self._board.calls.values()),
        )
