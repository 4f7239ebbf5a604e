"""Starts api, media and the workers, restarts those that die, and stops them in order."""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial

from antiphon.api.fleet.roster import Member, Role, Roster, write_roster
from antiphon.api.fleet.status import silences_s as silences_seen
from antiphon.api.settings import DATA_DIR_VARIABLE, data_dir
from antiphon.inference.link.connection import SECRET_VARIABLE
from antiphon.inference.link.messages import REGION_VARIABLE, VERSION_VARIABLE

log = logging.getLogger(__name__)

FIRST_BACKOFF_S, MAX_BACKOFF_S = 0.1, 10.0
# A process that ran this long was healthy, and its next restart is quick again.
HEALTHY_S = 30
STOP_TIMEOUT_S = 5
# A worker that listens and says nothing for this long is killed, and so restarted.
FROZEN_WORKER_S = 8
# With -P, files in the current folder cannot stand in for libraries.
_PYTHON = (sys.executable, "-P", "-m")


type Chore = Callable[[], Coroutine[None, None, None]]


class Supervisor:
    """`sockets` holds each member's port, which stays open while the member restarts.

    `silences_s` tells how long each worker has not answered, where there is no media to ask.
    """

    def __init__(
        self,
        roster: Roster,
        sockets: Mapping[str, socket.socket],
        capacity: int | None,
        silences_s: Callable[[], Awaitable[dict[str, float]]] | None = None,
    ) -> None:
        self._roster, self._capacity = roster, capacity
        self._silences_s = silences_s or partial(silences_seen, roster)
        self._descriptors = {name: [one.fileno()] for name, one in sockets.items()}
        self._children: dict[Process, Role] = {}
        self._stop, self._terminated = asyncio.Event(), asyncio.Event()
        self._ready = self._draining = False
        self._exit_status = 0

    async def run(
        self,
        announce_when_ready: Chore,
        *,
        beside: Chore | None = None,
        retire: Chore | None = None,
        grace_s: float = 0,
    ) -> int:
        """Runs until a signal stops it or a process fails to start. Returns the exit status.

        At the first SIGTERM, `retire` gets `grace_s` in which to see the calls out.
        """
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._stop.set)
        loop.add_signal_handler(signal.SIGTERM, self._terminate)
        chores = [self._start(announce_when_ready), self._leave(retire, grace_s)]
        running = [asyncio.create_task(one) for one in (*chores, *([beside()] if beside else []))]
        for task in running:
            task.add_done_callback(lambda _: self._stop.set())
        await self._stop.wait()
        for task in running:
            task.cancel()
        try:
            for task in running:
                with suppress(asyncio.CancelledError):
                    await task
        finally:
            # Media goes first: it needs api to store its calls' usage.
            await self._end("media")
            await self._end("api", "worker")
        return self._exit_status

    async def drain_workers(self) -> None:
        """Returns once each has handed its calls over and ended."""
        self._draining = True
        for child in list(self._children):
            _send(child, signal.SIGTERM)
        while self._children:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _terminate(self) -> None:
        (self._stop if self._terminated.is_set() else self._terminated).set()

    async def _leave(self, retire: Chore | None, grace_s: float) -> None:
        await self._terminated.wait()
        if retire and self._ready:
            with suppress(TimeoutError):
                await asyncio.wait_for(retire(), grace_s)

    async def _start(self, announce_when_ready: Chore) -> None:
        roster = self._roster
        async with asyncio.TaskGroup() as tasks:
            for member in roster.members:
                if member.role != "worker":
                    tasks.create_task(self._keep_running(member))
            if workers := [member for member in roster.members if member.role == "worker"]:
                prepare = [*_PYTHON, "antiphon.inference", "prepare", "--models", *roster.models]
                if await self._wait(await self._spawn(workers[0], prepare, DEVNULL)):
                    self._fail()
                    return
                for member in workers:
                    tasks.create_task(self._keep_running(member))
                tasks.create_task(self._end_frozen_workers())
            await announce_when_ready()
            self._ready = True

    async def _keep_running(self, member: Member) -> None:
        backoff_s, descriptors = FIRST_BACKOFF_S, self._descriptors.get(member.id, [])
        command = [*self._command(member), *map(str, descriptors)]
        while not self._draining:
            started_s = time.monotonic()
            child = await self._spawn(member, command, PIPE, descriptors)
            self._record(member, child.pid)
            status = await self._wait(child)
            self._record(member, None)
            if self._draining:
                return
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
            silences_s = await self._silences_s()
            for member in self._roster.members:
                if silences_s.get(member.id, 0) >= FROZEN_WORKER_S:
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
                    *(("--listener",) if member.id in self._descriptors else ()),
                ]

    async def _spawn(
        self, member: Member, command: list[str], stdin: int, descriptors: Sequence[int] = ()
    ) -> Process:
        role, env = member.role, os.environ | {DATA_DIR_VARIABLE: str(data_dir())}
        if role == "worker":
            env[SECRET_VARIABLE] = self._roster.link_secret
            env |= {REGION_VARIABLE: self._roster.region, VERSION_VARIABLE: member.version}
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
            # A fleet's worker has no data folder.
            if self._roster.data_dir:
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
