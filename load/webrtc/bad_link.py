"""Chromium on a link with loss and jitter: stalls, word errors and forward error correction."""

import asyncio
from statistics import mean

from antiphon.api.cli.talk.connection import CallError
from antiphon.api.media.webrtc.opus import has_fec
from load.browser import chromium
from load.conversation.scoring import word_errors
from load.conversation.trials import Record
from load.network import Link
from load.signals import Clip
from load.webrtc import scoring
from load.webrtc.bench import BAD, COMPOSED, LINKS, SERVERS, Bench, Row, joined
from load.webrtc.page import LEAD_MS, Recording, Site, page_call, site
from load.webrtc.simulated import word_errors_row

STALL_S = 20
# For the echo to come back, and the buffers to find their depth.
STALL_SETTLE_MS = 2000
WORDS = 400
BRIEF_REPLIES = "You are a voice assistant. Answer in one word."


async def stalls(bench: Bench) -> Record:
    seconds, record = bench.count(STALL_S), {}
    for name in SERVERS:
        async with (
            site(bench, name, LINKS["clean"]) as at,
            chromium(scoring.steady_sound(seconds + 30)) as browser,
            page_call(browser, at, raw=True, record=True) as call,
        ):
            await call.click()
            await asyncio.sleep(STALL_SETTLE_MS / 1000)
            # The buffers meet the bad link cold.
            at.relay.up = at.relay.down = BAD
            await asyncio.sleep(seconds)
        speaker = Recording(call.recorded["speaker"])
        heard = speaker.track.between(speaker.length_ms - seconds * 1000, speaker.length_ms)
        record[name] = scoring.longest_stall_ms(heard)
    return record


def stalls_rows(record: Record) -> list[Row]:
    stock, ours = (f"{record[name]:,.0f} ms" for name in SERVERS)
    met = record["antiphon"] <= scoring.NO_STALL_MS
    return [Row("Bad link: longest stall of an echo in Chromium", stock, ours, "no stall", met)]


async def words(bench: Bench) -> Record:
    speech, _ = joined(bench.sentences(bench.count(WORDS)), gap_ms=500, lead_ms=LEAD_MS)
    async with site(bench, "antiphon", LINKS["clean"], COMPOSED) as at:
        return {name: await _dictate(at, speech, link) for name, link in LINKS.items()}


def words_rows(record: Record) -> list[Row]:
    clean, bad = record["clean"], record["bad"]
    shares = (
        f"{way} {clean['fec_share'][way]:.0%} to {bad['fec_share'][way]:.0%}"
        for way in ("up", "down")
    )
    came_on = all(bad["fec_share"][way] > clean["fec_share"][way] for way in ("up", "down"))
    return [
        Row("Bad link: packets with FEC", "", ", ".join(shares), "on both ways", came_on),
        word_errors_row("Bad link: word errors, Chromium calling", [clean], [bad]),
    ]


async def _dictate(at: Site, speech: Clip, link: Link) -> Record:
    async with (
        chromium(speech) as browser,
        page_call(browser, at, BRIEF_REPLIES, transport="webrtc", packets=True) as call,
    ):
        await call.click()
        at.relay.up = at.relay.down = link
        await call.played(speech.speech.end_ms + 3000)
    heard = "".join(event["delta"] for _, event in call.events("session.input_transcript.delta"))
    if not heard:
        raise CallError("the session heard no words")
    errors, count = word_errors(speech.text, heard)
    shares = {
        way: mean(has_fec(bytes.fromhex(packet)) for packet in packets)
        for way, packets in call.recorded["packets"].items()
    }
    return {"word_errors": errors, "words": count, "heard": heard, "fec_share": shares}
