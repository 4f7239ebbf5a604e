"""Takes the database away from running calls: python -m load.outage

PostgreSQL is killed. SQLite is locked by another connection, so that nothing can be written.
"""

import argparse
import asyncio
import gc
import io
import multiprocessing
import sqlite3
import tempfile
import time
import wave
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial
from multiprocessing.synchronize import Barrier
from pathlib import Path
from typing import Any

import httpx

from load.caller import LATE_MS, Caller, call
from tests.postgres import running_postgres
from tests.records.helpers import TALKER
from tests.server import running_server

SESSION = {"model": "echo", "store": True, "antiphon": {"events": True}}
LINE_INTERVAL_S = 2


@contextmanager
def killed(postgres: Any) -> Iterator[None]:
    postgres.kill()
    yield
    postgres.start()


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        yield


async def talk(callers: list[Caller], seconds: float) -> None:
    for number in range(round(seconds / LINE_INTERVAL_S)):
        line = f"{('user', 'assistant')[number % 2]}: Is this line {number}?"
        event = {"type": "session.thinking.append", "content": line, "delegation_id": None}
        for caller in callers:
            await caller.connection.send(event)
        await asyncio.sleep(LINE_INTERVAL_S)


def is_whole(client: httpx.Client, caller: Caller) -> bool:
    """Whether the stored messages, usage and recording are all that the client was told of."""
    [closed] = (one.event for one in caller.events("session.closed"))
    path = f"/live/sessions/{closed['session']['id']}"
    finals = [one.event["message"] for one in caller.events("antiphon.transcript.final")]
    with wave.open(io.BytesIO(client.get(f"{path}/content").content)) as recording:
        recorded = recording.getnframes()
    return bool(
        finals
        and client.get(f"{path}/transcript").json()["data"] == finals
        and client.get(path).json()["usage"] == closed["usage"]
        and recorded >= sum(len(chunk.samples) for chunk in caller.chunks)
    )


async def call_through(
    url: str, key: str, calls: int, seconds: float, cue: Barrier
) -> list[Caller]:
    async with AsyncExitStack() as stack:
        callers = [await stack.enter_async_context(call(url, key, SESSION)) for _ in range(calls)]
        for stretch_s in 4, seconds:
            await talk(callers, stretch_s)
            # Once for the database to go or come, and once more when it has.
            for _ in range(2):
                await asyncio.to_thread(cue.wait)
        await talk(callers, 4)
    return callers


def be_callers(name: str, url: str, key: str, calls: int, seconds: float, cue: Barrier) -> None:
    """In a process of its own, since starting PostgreSQL or collecting garbage would stall it."""
    gc.disable()
    callers = asyncio.run(call_through(url, key, calls, seconds, cue))
    ended_s = time.monotonic()
    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=url, headers=headers, trust_env=False) as client:
        sessions = client.get("/live/sessions", params={"limit": 100}).json()["data"]
        whole = sum(is_whole(client, caller) for caller in callers)
    lateness_ms = [late_ms for caller in callers for _, late_ms in caller.lateness_ms()]
    print(
        f"| {name} | {len(lateness_ms):,} "
        f"| {sum(one['latency']['late_frames'] for one in sessions)} "
        f"| {sum(late_ms > LATE_MS for late_ms in lateness_ms)} (worst {max(lateness_ms):.0f} ms) "
        f"| {whole} of {len(callers)}, read in {time.monotonic() - ended_s:.1f} s |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=5, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--seconds", type=float, default=30)
    args = parser.parse_args()
    print("| Database | Frames | Filled by media | Late at the client | Whole records |")
    print("|---|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder, running_postgres(durable=True) as postgres:
        for name, url, outage in [
            ("PostgreSQL", postgres.url(), partial(killed, postgres)),
            ("SQLite", None, partial(locked, Path(folder, "SQLite/antiphon.db"))),
        ]:
            env = TALKER | {"ANTIPHON_DATABASE_URL": url}
            with running_server(Path(folder, name), "--models", "echo", env=env) as server:
                cue = multiprocessing.Barrier(2, timeout=args.seconds + 60)
                about = name, server.base_url, server.key, args.calls, args.seconds, cue
                (callers := multiprocessing.Process(target=be_callers, args=about)).start()
                cue.wait()
                with outage():
                    cue.wait()
                    cue.wait()
                cue.wait()
                callers.join()


if __name__ == "__main__":
    main()
