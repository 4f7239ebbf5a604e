"""The CPU that a two-way session costs the process that handles its packets."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

import psutil

from antiphon.api.cli.talk.audio import AUDIBLE_DB, FRAME_MS
from antiphon.api.cli.talk.connection import CallError
from antiphon.api.cli.talk.timing import Clock
from antiphon.api.media.webrtc.opus import Decoder
from antiphon.inference.link.pcm import from_pcm, level_db
from load.conversation.systems import System
from load.conversation.trials import Record
from load.webrtc.bench import SERVERS, Bench, Row
from load.webrtc.wire import PacketLine, browser_packets

SESSIONS = (4, 8, 12)
SETTLE_S = 1.5
WINDOW_S = 8
# Every session must get back this much of the speech that it sent.
LEAST_RETURNED = 0.85


async def measure(bench: Bench) -> Record:
    packets = browser_packets(bench.monologue().samples)
    record: Record = {"speech_share": _audible(packets) / len(packets)}
    for name in SERVERS:
        async with bench.server(name) as system:
            record[name] = [
                await _load(system, packets, sessions, bench.count(WINDOW_S))
                for sessions in SESSIONS
            ]
    return record


def rows(record: Record) -> list[Row]:
    return [
        Row(
            f"CPU per session-second, {ours['sessions']} sessions",
            f"{stock['media_ms']:.1f} ms",
            f"{ours['media_ms']:.1f} ms, {ours['media_ms'] / stock['media_ms']:.2f} of stock "
            f"({ours['all_ms']:.1f} ms with api and worker)",
            "at most 1/3",
            3 * ours["media_ms"] <= stock["media_ms"],
        )
        for stock, ours in zip(record["stock"], record["antiphon"], strict=True)
    ]


async def _load(system: System, packets: list[bytes], sessions: int, window_s: float) -> Record:
    everything = system.processes()
    media = [await system.process("media")] if system.is_antiphon else everything
    lines = [PacketLine() for _ in range(sessions)]
    # Each caller is at its own place in the speech, and its own phase of the tick.
    scripts = [
        (packets * 2)[n * len(packets) // sessions :][: len(packets)] for n in range(sessions)
    ]
    async with AsyncExitStack() as stack:
        for line in lines:
            stack.push_async_callback(line.close)
            await line.offer()
            await line.post(system.url, system.key, {"model": system.model}, None)
        await asyncio.gather(*(line.opened() for line in lines))
        async with asyncio.TaskGroup() as group:
            talkers = [
                group.create_task(_talk(line, script, n * FRAME_MS / sessions))
                for n, (line, script) in enumerate(zip(lines, scripts, strict=True))
            ]
            await asyncio.sleep(SETTLE_S)
            clock, media_s, all_s = Clock(), _cpu_s(media), _cpu_s(everything)
            await asyncio.sleep(window_s)
            media_s, all_s = _cpu_s(media) - media_s, _cpu_s(everything) - all_s
            session_s = sessions * clock.now_ms / 1000
            for talker in talkers:
                talker.cancel()
        await asyncio.sleep(0.2)
    returned = min(
        _audible(line.payloads) / _audible(script[: line.sent])
        for line, script in zip(lines, scripts, strict=True)
    )
    if returned < LEAST_RETURNED:
        raise CallError(f"{system.name} returned {returned:.0%} of the speech of one of {sessions}")
    return {
        "sessions": sessions,
        "media_ms": 1000 * media_s / session_s,
        "all_ms": 1000 * all_s / session_s,
        "least_returned": returned,
    }


async def _talk(line: PacketLine, script: list[bytes], after_ms: float) -> None:
    await asyncio.sleep(after_ms / 1000)
    async for index in Clock().frames():
        line.send_packet(script[index % len(script)])


def _cpu_s(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def _audible(payloads: Sequence[bytes]) -> int:
    decoder = Decoder()
    return sum(level_db(from_pcm(decoder.decode(payload))) > AUDIBLE_DB for payload in payloads)
