"""A server under test: one that already runs, or one that the benchmark launches."""

import asyncio
import json
import os
import secrets
import shlex
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from antiphon.api.cli.talk.connection import CallError, Event, open_session
from antiphon.api.cli.talk.timing import Clock
from load.caller import Caller, call

READY_TIMEOUT_S = 600
STOP_TIMEOUT_S = 15


@dataclass(slots=True)
class System:
    """`pid`, `ready_s` and `environment` are known only for a launched system."""

    name: str
    url: str
    key: str | None
    model: str
    pid: int | None = None
    ready_s: float | None = None
    environment: dict[str, str] = field(default_factory=dict)

    @property
    def is_antiphon(self) -> bool:
        return self.name.lower().startswith("antiphon")

    @property
    def has_status(self) -> bool:
        return self.is_antiphon and self.pid is not None

    def config(self, instructions: str) -> Event:
        config: Event = {"model": self.model, "instructions": instructions}
        if self.is_antiphon:
            config["antiphon"] = {"events": True}
        return config

    def call(self, instructions: str) -> AbstractAsyncContextManager[Caller]:
        return call(self.url, self.key, self.config(instructions))

    def processes(self) -> list[psutil.Process]:
        if self.pid is None:
            return []
        root = psutil.Process(self.pid)
        return [root, *root.children(recursive=True)]

    def memory_mb(self) -> dict[str, float]:
        """Summed over the process tree. Only Linux reports PSS."""
        usages = [process.memory_full_info()._asdict() for process in self.processes()]
        return {
            f"{kind}_mb": sum(usage[kind] for usage in usages) / 1e6
            for kind in ("rss", "pss")
            if usages and kind in usages[0]
        }

    async def process(self, role: str) -> psutil.Process:
        """Looks only among the processes that were launched, so that no other gets frozen."""
        pids = {listed["pid"] for listed in await self._status(role)}
        (found,) = (process for process in self.processes() if process.pid in pids)
        return found

    async def filled_frames(self) -> int | None:
        """How many frames the server has filled for a slow worker, which no client can tell."""
        if not self.has_status:
            return None
        return sum(listed["late_frames"] for listed in await self._status("media"))

    async def _status(self, role: str) -> list[dict[str, Any]]:
        status = await asyncio.create_subprocess_exec(
            Path(sys.executable).with_name("antiphon"),
            *("status", "--json"),
            env=self.environment,
            stdout=asyncio.subprocess.PIPE,
        )
        output, _ = await status.communicate()
        if status.returncode:
            raise CallError(f"`antiphon status` failed for {self.name}")
        return [listed for listed in json.loads(output)["processes"] if listed["role"] == role]


@contextmanager
def frozen(process: psutil.Process) -> Iterator[None]:
    try:
        process.suspend()
        yield
    finally:
        process.resume()


async def _try_websocket(system: System) -> None:
    async with open_session(system.url, system.key, {"model": system.model}):
        pass


@asynccontextmanager
async def running(
    name: str,
    target: str,
    key: str | None,
    model: str,
    log: Path,
    try_session: Callable[[System], Awaitable[None]] = _try_websocket,
) -> AsyncIterator[System]:
    """`target` is a URL, or a command with `{port}` in it, whose output goes to `log`."""
    if "{port}" not in target:
        yield System(name, target, key, model)
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    key = f"sk-{secrets.token_urlsafe(24)}"
    system = System(name, f"http://127.0.0.1:{port}/v1", key, model)
    with tempfile.TemporaryDirectory() as data_dir, log.open("wb") as output:
        system.environment = os.environ | {"ANTIPHON_DATA_DIR": data_dir, "ANTIPHON_API_KEY": key}
        system.environment.pop("ANTIPHON_DATABASE_URL", None)
        clock = Clock()
        process = await asyncio.create_subprocess_exec(
            *shlex.split(target.replace("{port}", str(port))),
            env=system.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )
        try:
            system.pid = process.pid
            while system.ready_s is None:
                try:
                    await try_session(system)
                    system.ready_s = clock.now_ms / 1000
                except CallError as error:
                    if process.returncode is not None or clock.now_ms > READY_TIMEOUT_S * 1000:
                        raise CallError(f"{name} did not start ({error}); see {log}") from None
                    await asyncio.sleep(0.1)
            yield system
        finally:
            try:
                with suppress(ProcessLookupError, TimeoutError):
                    process.terminate()
                    await asyncio.wait_for(process.wait(), STOP_TIMEOUT_S)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
