"""A call from Chromium across a shaped network, and what the page recorded of it."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pybase64
from playwright.async_api import Browser, Error, Page

from antiphon.api.cli.talk.audio import RATE_HZ, resample
from antiphon.api.cli.talk.connection import CallError, Event
from load.caller import Arrival
from load.conversation.systems import System
from load.conversation.trials import Record
from load.network import Link, UdpRelay, point_at, tcp_relay, udp_relay
from load.rtc_peer import post
from load.signals import Track
from load.webrtc.bench import ECHO, Bench

CONNECT_TIMEOUT_S = 20
# The microphone opens before the call connects, so a script starts with this much silence.
LEAD_MS = 3000
_NEARBY_CHUNKS = 50


@dataclass(frozen=True, slots=True)
class Site:
    """A server as a browser reaches it: HTTP at `url`, and UDP through `relay`."""

    system: System
    relay: UdpRelay
    url: str

    def route(self, answer: str) -> str:
        if self.system.is_antiphon:
            return point_at(answer, self.relay.address)
        return self.relay.route(answer)


@asynccontextmanager
async def site(bench: Bench, name: str, link: Link, model: str = ECHO) -> AsyncIterator[Site]:
    async with (
        udp_relay(link) as relay,
        bench.server(name, model, relay) as system,
        tcp_relay(system.url, link.delay_ms) as url,
    ):
        yield Site(system, relay, url)


class Recording:
    """A track's audio without gaps, and when each part of it passed through the page."""

    def __init__(self, packed: Record) -> None:
        if not packed["chunks"]:
            raise CallError("the page recorded no audio")
        chunks = [np.frombuffer(pybase64.b64decode(data), "<f4") for _, data in packed["chunks"]]
        self.track = Track(RATE_HZ)
        self.track.mix(0, resample(np.concatenate(chunks), packed["rate_hz"], RATE_HZ))
        self._starts_ms = np.cumsum([0, *map(len, chunks[:-1])]) * 1000 / packed["rate_hz"]
        self._offsets_ms = np.array([at_ms for at_ms, _ in packed["chunks"]]) - self._starts_ms
        self.length_ms = float(self._starts_ms[-1])

    def page_ms(self, at_ms: float) -> float:
        """A place in the audio, on the page's clock. The median hides a busy main thread."""
        index = int(np.searchsorted(self._starts_ms, at_ms))
        nearby = self._offsets_ms[max(0, index - _NEARBY_CHUNKS) : index + _NEARBY_CHUNKS]
        return at_ms + float(np.median(nearby))


class PageCall:
    def __init__(self, page: Page) -> None:
        self._page = page
        self.recorded: Record = {}

    async def click(self) -> Record:
        """Connects, and returns the times until `media_ms`, `data_ms` and the first `event_ms`."""
        return dict(await asyncio.wait_for(self._page.evaluate("bench.click()"), CONNECT_TIMEOUT_S))

    async def played(self, length_ms: float) -> None:
        """Waits until the microphone has played this much of its file."""
        async with asyncio.timeout(2 * length_ms / 1000):
            while (left_ms := length_ms - await self._page.evaluate("bench.playedMs()")) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left_ms / 1000)

    async def finish(self) -> None:
        self.recorded = json.loads(await self._page.evaluate("bench.finish()"))

    def events(self, kind: str) -> list[Arrival]:
        return [Arrival(*pair) for pair in self.recorded["events"] if pair[1]["type"] == kind]


@asynccontextmanager
async def page_call(
    browser: Browser, at: Site, instructions: str = "", **options: Any
) -> AsyncIterator[PageCall]:
    """A page that is ready for its click, with the microphone open. It hangs up afterwards.

    The options: `transport` calls through the SDK, and not with a plain peer connection. `stale`
    voids its ticket. `raw` turns off the microphone's processing. `record` keeps both tracks, and
    `packets` each Opus packet.
    """
    system, key = at.system, at.system.key
    session: Event = {"model": system.model, "antiphon": {"events": True}}
    if instructions:
        session["instructions"] = instructions
    if "transport" in options:
        key = (await post(f"{system.url}/live/client_secrets", key, {"session": session}))["value"]
    try:
        async with await browser.new_page() as page:
            await page.expose_function("route", at.route)
            await page.add_init_script(path=Path(__file__).with_suffix(".js"))
            # Any page of the server's origin will do.
            await page.goto(f"{at.url.removesuffix('/v1')}/health/ready")
            options |= {"key": key, "session": session}
            await page.evaluate("options => bench.prepare(options)", options)
            yield (call := PageCall(page))
            await call.finish()
    except Error as error:
        raise CallError(f"the page failed: {error.message}") from None
