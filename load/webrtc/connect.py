"""From the click until Chromium can send, and what one lost handshake datagram adds to that."""

import asyncio
from collections import Counter
from statistics import median
from typing import Any, NamedTuple

from playwright.async_api import Browser

from antiphon.api.cli.talk.connection import CallError
from antiphon.api.cli.talk.timing import Clock
from load.browser import chromium
from load.conversation.trials import Record
from load.network import Direction, kind_of
from load.webrtc.bench import FAR, ROUND_TRIP_MS, Bench, Row
from load.webrtc.page import Site, page_call, site

TRIALS = 5
STAGES = ("media_ms", "data_ms", "event_ms")
# Later checks only repeat these.
STUN_DATAGRAMS = 2
LOSSY_WAYS = ("instant", "warp")
# "About 100 ms".
LOSS_GOAL_MS = 150


class Way(NamedTuple):
    """A way to connect. `goal` is in round trips, to media and to data."""

    title: str
    server: str
    browser: dict[str, Any]
    page: dict[str, Any]
    goal: tuple[int, int] | None = None


_SDK, _WARP = {"transport": "webrtc"}, {"sped": True, "snap": True}
WAYS = {
    "stock": Way("", "stock", {}, {}),
    "ordinary": Way("ordinary signalling, default Chromium", "antiphon", {}, {}),
    "instant": Way("Instant Connect, default Chromium", "antiphon", {}, _SDK, (2, 4)),
    "warp": Way("Instant Connect, SPED and SNAP", "antiphon", _WARP, _SDK, (1, 1)),
    "classical": Way(
        "the same, post-quantum off", "antiphon", _WARP | {"post_quantum": False}, _SDK, (1, 1)
    ),
    "stale": Way("a stale ticket, default Chromium", "antiphon", {}, _SDK | {"stale": True}),
}

# A datagram's direction and kind, and how many such came before it.
type Datagram = tuple[Direction, str, int]


async def measure(bench: Bench) -> Record:
    record = {}
    for name, way in WAYS.items():
        async with site(bench, way.server, FAR) as at, chromium(**way.browser) as browser:
            record[name] = [await _trial(browser, at, way) for _ in range(bench.count(TRIALS))]
    return {name: [_times(trial) for trial in trials] for name, trials in record.items()}


def rows(record: Record) -> list[Row]:
    times = {name: [_median(record[name], stage) for stage in STAGES[:2]] for name in WAYS}
    cells = {
        name: ", ".join(f"{ms / ROUND_TRIP_MS:.1f} ({ms:,.0f} ms)" for ms in pair)
        for name, pair in times.items()
    }
    trips = {name: [round(ms / ROUND_TRIP_MS) for ms in pair] for name, pair in times.items()}
    result = []
    for name, way in WAYS.items():
        if way.server == "antiphon":
            title = f"Round trips to media, to data: {way.title}"
            row = Row(title, "" if way.browser else cells["stock"], cells[name])
            if goal := trips["ordinary"] if name == "stale" else way.goal:
                met = trips[name][0] <= goal[0] and trips[name][1] <= goal[1]
                row = row._replace(goal=f"{goal[0]}, {goal[1]}", met=met)
            result.append(row)
    return result


async def losses(bench: Bench) -> Record:
    record = {}
    for name in LOSSY_WAYS:
        way = WAYS[name]
        async with site(bench, way.server, FAR) as at, chromium(**way.browser) as browser:
            clean = [await _trial(browser, at, way) for _ in range(bench.count(3))]
            record[name] = costs = list[Record]()
            for datagram in clean[-1]["handshake"]:
                trial = await _trial(browser, at, way, datagram)
                added_ms = {stage: trial[stage] - _median(clean, stage) for stage in STAGES}
                if datagram in trial["seen"]:
                    costs.append({"lost": datagram, "added_ms": added_ms})
    return record


def losses_rows(record: Record) -> list[Row]:
    def worst_ms(name: str, direction: str) -> dict[str, float]:
        worst: dict[str, float] = {}
        for cost in record[name]:
            if cost["lost"][0] == direction:
                kind = cost["lost"][1]
                worst[kind] = max(worst.get(kind, 0), *cost["added_ms"].values())
        return worst

    def cell(name: str, direction: str) -> str:
        worst = worst_ms(name, direction)
        return ", ".join(f"{kind.upper()} {ms:,.0f}" for kind, ms in worst.items()) + " ms"

    return [
        Row(
            f"Worst cost of losing one {sender} datagram: {WAYS[name].title}",
            "",
            cell(name, direction),
            "about 100 ms",
            max(worst_ms(name, direction).values()) <= LOSS_GOAL_MS,
        )
        for name in LOSSY_WAYS
        for sender, direction in (("server", "down"), ("client", "up"))
    ]


async def _trial(browser: Browser, at: Site, way: Way, lose: Datagram | None = None) -> Record:
    seen: dict[Datagram, float] = {}
    counts = Counter[tuple[Direction, str]]()

    def drop(direction: Direction, data: bytes) -> bool:
        key = direction, kind_of(data)
        seen[datagram := (*key, counts[key])] = clock.now_ms
        counts[key] += 1
        return datagram == lose

    async with page_call(browser, at, **way.page) as call:
        await asyncio.sleep(0.2)  # For the page to settle, as it would before a person's click.
        clock, idle, at.relay.drop = Clock(), at.relay.drop, drop
        try:
            times = await call.click()
        finally:
            at.relay.drop = idle
    if way.page and times["instant"] == way.page.get("stale", False) and not lose:
        raise CallError(f"the ticket's use was not as expected with {way.title}")
    handshake = [
        (direction, kind, number)
        for (direction, kind, number), at_ms in seen.items()
        if kind == "dtls"
        or (kind == "stun" and number < STUN_DATAGRAMS)
        or (kind == "sctp" and at_ms < times["data_ms"] - FAR.delay_ms / 2)
    ]
    return times | {"handshake": handshake, "seen": list(seen)}


def _times(trial: Record) -> Record:
    return {stage: trial[stage] for stage in STAGES}


def _median(trials: list[Record], stage: str) -> float:
    return float(median(trial[stage] for trial in trials))
