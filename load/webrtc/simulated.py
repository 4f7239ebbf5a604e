"""The jitter buffer on a supplied clock: clock drift, and word errors on a bad link."""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from random import Random
from statistics import mean

import numpy as np

from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ
from antiphon.api.media.input_buffer import FRAME_S
from antiphon.api.media.webrtc.jitter_buffer import JitterBuffer
from antiphon.inference.link.audio import SILENCE
from antiphon.inference.link.pcm import Samples, from_pcm
from load.conversation.trials import Record
from load.network import Link
from load.signals import Clip, Span, Track
from load.webrtc.bench import BAD, FAR, Bench, Row, joined
from load.webrtc.recognition import error_points, recognise
from load.webrtc.scoring import find_ms
from load.webrtc.wire import CODEC_DELAY_MS, RTP_FRAME, browser_packets

DRIFT_PPM = 200
# A little jitter, as on any real link, keeps a slipping packet from crossing the tick just once.
DRIFT_LINK = Link(jitter_ms=2)
# A shorter probe can match the wrong pitch period, or the wrong vowel.
PROBE_FRAMES = 25
PROBE_EVERY_FRAMES = 250
LONGEST_DELAY_MS = 1000
WORDS = 600
BAD_SEEDS = 3
GOAL_POINTS = 3


def played(
    packets: Iterable[bytes], link: Link, seed: int = 0, ppm: float = 0
) -> Iterator[Samples]:
    """The buffer's frame for each tick. Packet n is sent at tick n of a clock `ppm` fast."""
    buffer, random, tick = JitterBuffer(), Random(seed), 0
    flying: list[tuple[float, int, bytes]] = []
    for number, payload in enumerate(packets):
        sent_s = number * FRAME_S / (1 + ppm / 1e6)
        while (now_s := tick * FRAME_S) < sent_s:
            while flying and flying[0][0] <= now_s:
                arrived_s, timestamp, arrived = heapq.heappop(flying)
                buffer.push(timestamp, arrived, arrived_s)
            yield from_pcm(buffer.pop(now_s) or SILENCE)
            tick += 1
        if (transit_s := link.transit_s(random)) is not None:
            heapq.heappush(flying, (sent_s + transit_s, number * RTP_FRAME, payload))


def delays_ms(speech: Clip, seconds: float, ppm: float) -> list[float]:
    """Every 5 s of the looped speech, how long ago the audio now leaving the buffer was sent."""
    packets = browser_packets(speech.samples)
    loop_ms, source = len(packets) * FRAME_MS, Track(RATE_HZ)
    source.mix(0, np.tile(speech.samples[: loop_ms * RATE_HZ // 1000], 3))
    stream = itertools.islice(itertools.cycle(packets), round(seconds / FRAME_S))
    batches = itertools.batched(
        played(stream, DRIFT_LINK, ppm=ppm), PROBE_EVERY_FRAMES, strict=False
    )
    found = []
    for number, frames in enumerate(batches):
        sender_ms = number * PROBE_EVERY_FRAMES * FRAME_MS * (1 + ppm / 1e6) % loop_ms + loop_ms
        sent = source.between(sender_ms - LONGEST_DELAY_MS, sender_ms + PROBE_FRAMES * FRAME_MS)
        if (at_ms := find_ms(np.concatenate(frames[:PROBE_FRAMES]), sent)) is not None:
            found.append(LONGEST_DELAY_MS - at_ms - CODEC_DELAY_MS)
    return found


async def drift(bench: Bench) -> Record:
    speech, minutes = bench.monologue(), bench.count(60)
    runs = {f"{ppm:+}": delays_ms(speech, 60 * minutes, ppm) for ppm in (DRIFT_PPM, -DRIFT_PPM)}
    return {"minutes": minutes, "delays_ms": runs}


def drift_rows(record: Record) -> list[Row]:
    rows = []
    for ppm, ms in record["delays_ms"].items():
        edge = max(1, len(ms) // 12)
        start, end = mean(ms[:edge]), mean(ms[-edge:])
        rows.append(
            Row(
                f"Delay over {record['minutes']} simulated minutes at {ppm} ppm",
                "",
                f"{start:.0f} ms at the start, {end:.0f} at the end, worst {max(ms):.0f}",
                "stays flat",
                abs(end - start) <= FRAME_MS / 2 and max(ms) - start <= 2 * FRAME_MS,
            )
        )
    return rows


async def words(bench: Bench) -> Record:
    clips = bench.sentences(bench.count(WORDS))
    speech, spans = joined(clips, gap_ms=1000, lead_ms=1000)

    def through(link: Link, seed: int) -> Record:
        heard = Track(RATE_HZ)
        packets = browser_packets(speech.samples, link.loss)
        heard.mix(0, np.concatenate([*played(packets, link, seed)]))
        cuts = (Span(span.start_ms, span.end_ms + 500) for span in spans)
        return recognise((c.text, heard.between(*cut)) for c, cut in zip(clips, cuts, strict=True))

    return {"clean": [through(FAR, 0)], "bad": [through(BAD, seed) for seed in range(BAD_SEEDS)]}


def words_rows(record: Record) -> list[Row]:
    title = f"Bad link: word errors, simulated, {len(record['bad'])} loss patterns"
    return [word_errors_row(title, record["clean"], record["bad"])]


def word_errors_row(title: str, clean: list[Record], bad: list[Record]) -> Row:
    before, after = error_points(*clean), error_points(*bad)
    text = f"{before:.1f}% to {after:.1f}%, {after - before:+.1f} (n={clean[0]['words']})"
    return Row(title, "", text, "at most +3 points", after - before <= GOAL_POINTS)
