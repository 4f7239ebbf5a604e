"""Each fault is done to the test cluster while it carries calls, and returns its own figures."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import uvloop

from load.fleet.callers import Caller
from tests.fleet.cluster import WORKERS, linked, placed, until
from tests.server import KEY

type Figures = dict[str, object]

OUTAGE_S = 12


def restart_workers(cluster: Any) -> Figures:
    drains_s = []
    for worker in cluster.workers.values():
        asked_s = time.monotonic()
        worker.stop()
        drains_s.append(round(time.monotonic() - asked_s, 2))
        worker.start().wait_until_ready()
        cluster.wait_until_linked(worker.id)
    return {"seconds from SIGTERM to exit": drains_s}


def restart_gateways(cluster: Any) -> Figures:
    for gateway in cluster.gateways.values():
        gateway.stop()
        gateway.start().wait_until_ready()
        cluster.wait_until_linked(*WORKERS)
    return {}


def cut_off(cluster: Any) -> Figures:
    gateways, cables = cluster.gateways.values(), cluster.workers["west-1"].cables
    figures: Figures = {"its calls": sum(placed(one).get("west-1", 0) for one in gateways)}
    for cable in cables:
        cable.cut()
    cut_s = time.monotonic()
    for name, is_done in {
        "seconds until out of placement": lambda: not any("west-1" in linked(g) for g in gateways),
        "until its calls had moved": lambda: not any("west-1" in placed(g) for g in gateways),
        "until its lease ran out": lambda: "west-1" not in cluster.leases("worker"),
    }.items():
        until(is_done)
        figures[name] = round(time.monotonic() - cut_s, 2)
    for cable in cables:
        cable.mend()
    cluster.wait_until_linked(*WORKERS)
    return figures


def stop_database(cluster: Any) -> Figures:
    gateways = cluster.gateways.values()
    before = [placed(one) for one in gateways]
    cluster.postgres.kill()
    time.sleep(OUTAGE_S)
    cluster.postgres.start()
    back_s, renewed_s, fewest = time.monotonic(), dict[tuple[str, str], float](), len(WORKERS)
    while time.monotonic() - back_s < OUTAGE_S:
        for role in "gateway", "worker":
            for key in (
                cluster.leases(role) if len(renewed_s) < len(gateways) + len(WORKERS) else ()
            ):
                renewed_s.setdefault((role, key), round(time.monotonic() - back_s, 1))
        fewest = min(fewest, *(len(linked(one)) for one in gateways))
        time.sleep(0.1)
    return {
        "seconds until each lease was renewed": sorted(renewed_s.values()),
        "fewest workers in placement": fewest,
        "calls stayed on their workers": before == [placed(one) for one in gateways],
    }


def under_calls(cluster: Any, fault: Callable[[Any], Figures], count: int) -> Figures:
    return uvloop.run(_under_calls(cluster, fault, count))


async def _under_calls(cluster: Any, fault: Callable[[Any], Figures], count: int) -> Figures:
    def urls() -> list[str]:
        return [one.base_url for one in cluster.gateways.values()]

    callers = [Caller(urls, KEY, fault is restart_gateways) for _ in range(count)]
    async with asyncio.TaskGroup() as tasks:
        for index, caller in enumerate(callers):
            tasks.create_task(caller.run(urls()[index % len(urls())]))
            await caller.started.wait()
        await asyncio.sleep(1)
        figures = await asyncio.to_thread(fault, cluster)
        await asyncio.sleep(1)
        for caller in callers:
            caller.speaking = False
        await asyncio.sleep(3)
        for caller in callers:
            await caller.close()
    gaps_s = sorted(gap_s for caller in callers for gap_s in caller.gaps_s)
    if gaps_s:
        figures["resumes"] = len(gaps_s)
        figures["ms without a connection, median and worst"] = [
            round(1000 * gaps_s[at]) for at in (len(gaps_s) // 2, -1)
        ]
    return figures | {
        "calls": count,
        "dropped": sum(caller.dropped for caller in callers),
        "frames sent": sum(caller.sent for caller in callers),
        "lost": sum(caller.sent - len(set(caller.echoed)) for caller in callers),
        "calls with a frame repeated or out of order": sum(
            caller.echoed != sorted(set(caller.echoed)) for caller in callers
        ),
    }
