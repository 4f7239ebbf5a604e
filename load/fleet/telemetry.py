"""Measures admission and telemetry. docs/monitoring.md has the method and the results.

python -m load.fleet.telemetry [overload] [slow_worker] [cost] [--seconds S]
"""

import argparse
import asyncio
import gc
import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil
import uvloop

from antiphon.api.telemetry.readings import Histogram
from load.fleet.crowd import Crowd, crowd
from tests.server import Server, running_server
from tests.telemetry.scrapes import Scrape, monitored

type Figures = dict[str, object]

# Calls a second: while capacity is found, and when twice as many come.
RAMP_RATE, RUSH_RATE = 40, 100
# The first come early, since starting calls takes time too.
REFUSALS_WHEN_FULL = 150


@contextmanager
def _server(workers: int = 1, **env: str) -> Iterator[Server]:
    options = "--models", "echo", "--workers", workers, "--capacity", 1_024
    with (
        tempfile.TemporaryDirectory() as folder,
        running_server(folder, *options, env=monitored(**env)) as server,
    ):
        yield server


async def _scrape(server: Server) -> Any:
    return await asyncio.to_thread(Scrape.of, server)


async def _insist(callers: Crowd, after_s: float) -> None:
    await asyncio.sleep(after_s)
    while not (line := await callers.dial()).started:  # noqa: ASYNC110
        await asyncio.sleep((line.retry_after_s or 1) * random.uniform(1, 1.5))


async def overload(seconds: float) -> Figures:
    with _server() as server:
        async with crowd(server.base_url, server.key) as callers:
            while len(callers.refused) < REFUSALS_WHEN_FULL:
                await callers.dial()
                await asyncio.sleep(1 / RAMP_RATE)
    capacity = len(callers.admitted)
    with _server() as server:
        async with crowd(server.base_url, server.key) as callers:
            rush = [
                asyncio.create_task(_insist(callers, n / RUSH_RATE)) for n in range(2 * capacity)
            ]
            psutil.cpu_times_percent()
            await asyncio.sleep(seconds)
            machine = psutil.cpu_times_percent()
            for task in rush:
                task.cancel()
            admitted, refused = callers.admitted, callers.refused
            frames, late = sum(a.frames for a in admitted), sum(a.late_frames for a in admitted)
            dropped, scrape = sum(one.closed for one in admitted), await _scrape(server)
    filled = scrape.sum("late_frames_total", cause="worker")
    refusals_ms = sorted(one.answer_ms for one in refused)
    return {
        "capacity": capacity,
        "admitted": len(admitted),
        "dropped": dropped,
        "frames": frames,
        "arrived_late": late,
        "filled": filled,
        "on_time_percent": 100 * (1 - (late + filled) / frames),
        "media_load": scrape.sum("media_load_ratio"),
        "sent_by_late_ticks": scrape.sum("late_frames_total", cause="media"),
        "callers_worst_stall_ms": callers.worst_stall_ms,
        "most_late_in_one_call": max(one.late_frames for one in admitted),
        "machine_idle_percent": machine.idle,
        "refusals": len(refused),
        "as_503_with_retry_after": sum(r.status == 503 and bool(r.retry_after_s) for r in refused),
        "refusal_median_ms": statistics.median(refusals_ms),
        "refusal_p99_ms": refusals_ms[len(refusals_ms) * 99 // 100],
    }


async def slow_worker(seconds: float) -> Figures:
    with _server(3, ANTIPHON_TEST_SLOW_WORKER="worker-1") as server:
        async with crowd(server.base_url, server.key) as callers:
            start_s, flagged_s = time.monotonic(), None
            for _ in range(12):
                await callers.dial()
            while time.monotonic() < start_s + seconds:
                await asyncio.sleep(0.5)
                if (scrape := await _scrape(server)).flagged() and flagged_s is None:
                    flagged_s = time.monotonic() - start_s
    medians_ms = {f"worker-{n}": _median_ms(scrape, worker=f"worker-{n}") for n in range(3)}
    return {
        "model_median_ms": {"fleet": _median_ms(scrape), **medians_ms},
        "flagged": sorted(scrape.flagged()),
        "flagged_after_s": flagged_s,
    }


def _median_ms(scrape: Any, **labels: str) -> float:
    name = "delay_seconds_bucket"
    ends = dict.fromkeys(one.labels["le"] for one in scrape.find(name))
    below = [0, *(int(scrape.sum(name, source="model", le=end, **labels)) for end in ends)]
    return 1000 * Histogram([high - low for low, high in pairwise(below)]).quantile_s(0.5)


async def cost(seconds: float) -> Figures:
    figures: Figures = {}
    for calls in 4, 60:
        with tempfile.NamedTemporaryFile() as meter, _server(ANTIPHON_TEST_METER=meter.name) as it:
            pids = {role: it.processes(role)[0]["pid"] for role in ("media", "worker")}
            async with crowd(it.base_url, it.key) as callers:
                for _ in range(calls):
                    await callers.dial()
                await asyncio.sleep(1)
                before = _used_s(pids, Path(meter.name))
                for _ in range(scrapes := int(seconds // 5)):
                    await asyncio.sleep(5)
                    await _scrape(it)
                after = _used_s(pids, Path(meter.name))
        used_s = {name: after[name] - before[name] for name in after}
        telemetry_s = used_s["media_telemetry"] + used_s["worker_telemetry"]
        figures[f"{calls} calls"] = {
            "ms_per_session_second": {
                name: 1000 * one_s / (5 * scrapes * calls) for name, one_s in used_s.items()
            },
            "percent_of_media": 100 * used_s["media_telemetry"] / used_s["media"],
            "percent_of_both": 100 * telemetry_s / (used_s["media"] + used_s["worker"]),
        }
    return figures


def _used_s(pids: dict[str, int], meter: Path) -> dict[str, float]:
    """The CPU time of each process, and the part of it that tests/telemetry/faults has metered."""
    metered = dict(line.split() for line in meter.read_text().splitlines())
    used_s = {role: sum(psutil.Process(pid).cpu_times()[:2]) for role, pid in pids.items()}
    return used_s | {f"{role}_telemetry": float(metered[str(pid)]) for role, pid in pids.items()}


def main() -> None:
    measures = {one.__name__: one for one in (overload, slow_worker, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", choices=measures, help="(default: all)")
    parser.add_argument("--seconds", type=int, choices=range(5, 3_601), default=30, metavar="S")
    args = parser.parse_args()
    # A collection here would look like late frames.
    gc.disable()
    for name in args.measures or measures:
        figures = json.dumps(uvloop.run(measures[name](args.seconds)))
        print(name, json.loads(figures, parse_float=lambda text: round(float(text), 3)), flush=True)


if __name__ == "__main__":
    main()
