"""Starts api, media and the workers, restarts those that die, and stops them in order."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress

from antiphon.api.fleet.roster import Member, Role, Roster, write_roster
from antiphon.api.fleet.status import ask_media
from antiphon.api.settings import DATA_DIR_VARIABLE, data_dir
from antiphon.inference.link.connection import SECRET_VARIABLE

log = logging.getLogger(__name__)

FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.1, 10.0
# A process that ran this long was healthy, and its next restart is quick again.
HEALTHY_S = 30
STOP_TIMEOUT_S = 5
# A worker that listens and says nothing for this long is killed, and so restarted.
FROZEN_WORKER_S = 8
# With -P, files in the current folder cannot stand in for libraries.
_PYTHON = (sys.executable, "-P", "-m")


class Supervisor:
    """`sockets` holds each member's port, which stays open while the member restarts."""

    def __init__(
        self, roster: Roster, sockets: Mapping[str, socket.socket], capacity: int | None
    ) -> None:
        self._roster, self._capacity = roster, capacity
        self._descriptors = {name: [one.fileno()] for name, one in sockets.items()}
        self._children: dict[Process, Role] = {}
        self._stop = asyncio.Event()
        self._ready = False
        self._exit_status = 0

    async def run(self, announce_when_ready: Callable[[], Awaitable[None]]) -> int:
        """Runs until a signal stops it or a process fails to start. Returns the exit status."""
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)
        starting = asyncio.create_task(self._start(announce_when_ready))
        starting.add_done_callback(lambda _: self._stop.set())
        await self._stop.wait()
        starting.cancel()
        try:
            with suppress(asyncio.CancelledError):
                await starting
        finally:
            # Media goes first: it needs api to store its calls' usage.
            await self._end("media")
            await self._end("api", "worker")
        return self._exit_status

    async def _start(self, announce_when_ready: Callable[[], Awaitable[None]]) -> None:
        roster = self._roster
        async with asyncio.TaskGroup() as tasks:
            for member in roster.members:
                if member.role != "worker":
                    tasks.create_task(self._keep_running(member))
            prepare = [*_PYTHON, "antiphon.inference", "prepare", "--models", *roster.models]
            if await self._wait(await self._spawn("worker", prepare, DEVNULL)):
                self._fail()
                return
            for member in roster.members:
                if member.role == "worker":
                    tasks.create_task(self._keep_running(member))
            tasks.create_task(self._end_frozen_workers())
            await announce_when_ready()
            self._ready = True

    async def _keep_running(self, member: Member) -> None:
        backoff_s, descriptors = FIRST_BACKOFF_S, self._descriptors.get(member.id, [])
        command = [*self._command(member), *map(str, descriptors)]
        while True:
            started_s = time.monotonic()
            child = await self._spawn(member.role, command, PIPE, descriptors)
            self._record(member, child.pid)
            status = await self._wait(child)
            self._record(member, None)
            if status > 0 and not self._ready:
                # It has said why, and would only say it again.
                self._fail()
                return
            if status == 0 or time.monotonic() - started_s > HEALTHY_S:
                backoff_s = FIRST_BACKOFF_S
            cause = f"signal {-status}" if status < 0 else f"status {status}"
            log.warning("%s ended with %s. Restarting it in %.1f s.", member.id, cause, backoff_s)
            await asyncio.sleep(backoff_s)
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)
            member.restarts += 1

    async def _end_frozen_workers(self) -> None:
        while True:
            await asyncio.sleep(FROZEN_WORKER_S / 4)
            reports = (await ask_media(self._roster)).values()
            for member in self._roster.members:
                silences_s = [
                    r.workers[member.id].silent_s for r in reports if member.id in r.workers
                ]
                if min(silences_s, default=0) >= FROZEN_WORKER_S:
                    log.warning("%s has not answered for %d s.", member.id, FROZEN_WORKER_S)
                    for child in [child for child in self._children if child.pid == member.pid]:
                        _send(child, signal.SIGKILL)

    def _command(self, member: Member) -> list[str]:
        match member.role:
            case "api":
                return [*_PYTHON, "antiphon.api.http", member.id]
            case "media":
                return [*_PYTHON, "antiphon.api.media", member.id]
            case "worker":
                return [
                    # When the cores are busy, media's tick comes before a model.
                    *("nice", "-n", "10", *_PYTHON, "antiphon.inference", "work"),
                    *("--id", member.id, "--socket", str(self._roster.link_path(member.id))),
                    *("--models", *self._roster.models),
                    *(("--capacity", str(self._capacity)) if self._capacity else ()),
                ]

    async def _spawn(
        self, role: Role, command: list[str], stdin: int, descriptors: Sequence[int] = ()
    ) -> Process:
        env = os.environ | {DATA_DIR_VARIABLE: str(data_dir())}
        if role == "worker":
            env[SECRET_VARIABLE] = self._roster.link_secret
        if role == "media":
            # NumPy would start a thread for each core, which frames are too small to use.
            env["OPENBLAS_NUM_THREADS"] = "1"
        child = await asyncio.create_subprocess_exec(
            *command,
            stdin=stdin,
            env=env,
            pass_fds=descriptors,
            # Those that watch the pipe are out of Ctrl-C's reach, so that they stop in order.
            # They stay in our session, because a new one would cancel `nice` on Linux.
            process_group=0 if stdin == PIPE else None,
        )
        self._children[child] = role
        return child

    async def _wait(self, child: Process) -> int:
        status = await child.wait()
        del self._children[child]
        return status

    def _record(self, member: Member, pid: int | None) -> None:
        member.pid = pid
        try:
            write_roster(self._roster)
        except OSError as error:
            log.warning("Cannot update the list of processes: %s", error)

    def _fail(self) -> None:
        self._exit_status = 1
        self._stop.set()

    async def _end(self, *roles: Role) -> None:
        for child in self._children:
            _send(child, signal.SIGCONT)
        children = [child for child, role in self._children.items() if role in roles]
        for child in children:
            _send(child, signal.SIGTERM)
        with suppress(TimeoutError):
            async with asyncio.timeout(STOP_TIMEOUT_S):
                for child in children:
                    await child.wait()
        for child in children:
            _send(child, signal.SIGKILL)
            await self._wait(child)


def _send(child: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        child.send_signal(number)
