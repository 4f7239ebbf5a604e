"""How long a server holds audio on a clean link, and what one lost packet does to it."""

import asyncio
from statistics import median

import numpy as np

from antiphon.api.cli.talk.audio import FRAME_MS
from antiphon.api.cli.talk.connection import CallError
from antiphon.api.media.webrtc.opus import Settings
from load.conversation.systems import System
from load.conversation.trials import Record
from load.network import kind_of, udp_relay
from load.rtc_peer import Peer, rtc_call
from load.signals import Clip, Span
from load.webrtc import codec, scoring
from load.webrtc.bench import SERVERS, Bench, Row
from load.webrtc.wire import CODEC_DELAY_MS, WireLine

CALLS = 6
CALL_S = 8
SETTLE_MS = 2000
GOAL_MS = 40
LONGEST_DELAY_MS = 1500
WINDOW_FRAMES = 25


async def measure(bench: Bench) -> Record:
    speech, record = bench.monologue(), {}
    own_delay_ms = {"stock": CODEC_DELAY_MS, "antiphon": codec.delay_ms(Settings(), speech.samples)}
    for name in SERVERS:
        async with bench.server(name) as system:
            echoes_ms = await asyncio.gather(*(_echo_ms(system, speech, n) for n in range(CALLS)))
            record[name] = {
                "held_ms": [ms - CODEC_DELAY_MS - own_delay_ms[name] for ms in echoes_ms],
                "stalls_ms": [await _stall_ms(system) for _ in range(bench.count(3))],
            }
    return record


def rows(record: Record) -> list[Row]:
    held, stalls = ([record[name][key] for name in SERVERS] for key in ("held_ms", "stalls_ms"))
    stock, ours = (f"{median(ms):.0f} ms, worst call {max(ms):.0f}" for ms in held)
    return [
        Row("Buffering on a clean link", stock, ours, "at most 40 ms", max(held[1]) <= GOAL_MS),
        Row(
            "Longest stall after one lost packet",
            f"{max(stalls[0]):.0f} ms",
            f"{max(stalls[1]):.0f} ms",
            "no stall",
            max(stalls[1]) <= scoring.NO_STALL_MS,
        ),
    ]


async def _echo_ms(system: System, speech: Clip, number: int) -> float:
    """From sending a sample to receiving it again."""
    # The result depends on the call's phase against the server's tick.
    await asyncio.sleep(number * (0.1 + FRAME_MS / 1000 / CALLS))
    async with rtc_call(
        system.url, system.key, {"model": system.model}, line_type=WireLine
    ) as peer:
        start_ms = peer.play(speech).start_ms
        await peer.wait_until(start_ms + CALL_S * 1000)
    await asyncio.sleep(1)  # Scoring would delay the calls that are still running.
    return median(_echo_delays_ms(peer, start_ms + SETTLE_MS))


def _echo_delays_ms(peer: Peer, since_ms: float) -> list[float]:
    delays_ms, chunks = [], [chunk for chunk in peer.chunks if chunk.at_ms > since_ms]
    for first in range(0, len(chunks) - WINDOW_FRAMES, WINDOW_FRAMES):
        window = chunks[first : first + WINDOW_FRAMES]
        arrived_ms = median(chunk.at_ms - n * FRAME_MS for n, chunk in enumerate(window))
        heard = np.concatenate([chunk.samples for chunk in window])
        searched = Span(-LONGEST_DELAY_MS, len(window) * FRAME_MS).shifted(arrived_ms)
        if (at_ms := scoring.find_ms(heard, peer.microphone.between(*searched))) is not None:
            delays_ms.append(LONGEST_DELAY_MS - at_ms - FRAME_MS)  # A frame is sent when it ends.
    if not delays_ms:
        raise CallError("no echo came back")
    return delays_ms


async def _stall_ms(system: System) -> float:
    config = {"model": system.model}
    async with (
        udp_relay() as relay,
        rtc_call(system.url, system.key, config, relay=relay, line_type=WireLine) as peer,
    ):
        held = peer.play(scoring.steady_sound(2.5))
        await peer.wait_until(held.start_ms + 1500)
        once = iter([True])
        relay.drop = lambda way, data: way == "up" and kind_of(data) == "rtp" and next(once, False)
        await peer.wait_until(held.end_ms)
    return scoring.longest_stall_ms(peer.speaker.between(held.start_ms + 1500, held.end_ms))
