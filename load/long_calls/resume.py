"""How soon a resumed call has sound again, on two gateways that share SQLite.

    python -m load.long_calls.resume [--model echo] [--rounds 10]

The clock starts as the client opens its WebSocket or posts its offer, and stops at the first
audible frame. With `echo` that is the caller's own tone. Any other model is cut off in mid-text.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ
from antiphon.api.cli.talk.connection import CallError, Connection, Event, session_url
from antiphon.inference.link.entries import ECHO
from load.caller import Transport
from load.network import without_candidates
from load.rtc_peer import RtcLine, post
from tests.server import Server, running_server

TEXT = "We open early on Monday morning and we sell warm rye loaves all day long, " * 6
_PHASES = 2 * np.pi * 400 * np.arange(RATE_HZ * FRAME_MS // 1000) / RATE_HZ
TONE = (8_000 * np.sin(_PHASES)).astype("<i2").tobytes()
AUDIBLE_PEAK = 1_000
AWAY_S = 0.2
PATIENCE_S = 20

type Dial = Callable[[Server], Awaitable[tuple[Transport, Callable[[], Awaitable[None]]]]]


class Trial:
    """One session, and the connections that carry it in turn."""

    def __init__(self, model: str) -> None:
        self._model, self._after, self._started_s = model, 0, 0.0
        self._resumable: Event | None = None
        self._config = {"model": model, "antiphon": {"resume": True, "events": True}}

    async def run(self, dial: Dial, first: Server, then: Server) -> float:
        line, leave = await dial(first)
        if self._model != ECHO:
            await line.send({"type": "antiphon.speech.say", "text": TEXT})
        await self._hear(line)
        # A WebSocket is cut. A peer is left as it is, as when its network has gone.
        if isinstance(line, Connection):
            line.socket.transport.abort()
        await asyncio.sleep(AWAY_S)
        line, close = await dial(then)
        await self._hear(line)
        waited_ms = 1000 * (time.monotonic() - self._started_s)
        await line.send({"type": "session.close"})
        await leave()
        await close()
        return waited_ms

    async def websocket(self, server: Server) -> tuple[Transport, Callable[[], Awaitable[None]]]:
        url, headers = session_url(server.base_url), {"Authorization": f"Bearer {server.key}"}
        if earlier := self._resumable:
            url += f"?resume={earlier['session_id']}&after={self._after}"
            headers["Antiphon-Resume-Token"] = earlier["token"]
        self._started_s = time.monotonic()
        line = Connection(await connect(url, additional_headers=headers, proxy=None), {})
        if not earlier:
            await line.send({"type": "session.start", "session": self._config})

        async def close() -> None:
            with suppress(CallError):
                async for _ in line.events():
                    pass
            await line.socket.close()

        return line, close

    async def webrtc(self, server: Server) -> tuple[Transport, Callable[[], Awaitable[None]]]:
        await (line := RtcLine(dcid=0)).offer()
        offer = line.transport | {"sdp": without_candidates(line.transport["sdp"])}
        url, body = f"{server.base_url}/live/sessions", {"session": self._config}
        if earlier := self._resumable:
            url += f"/{earlier['session_id']}/resume"
            body = {"token": earlier["token"]}
        extra = {"transport": offer} | ({"after": self._after} if earlier else {})
        self._started_s = time.monotonic()
        reply = await post(url, server.key, body | extra)
        await line.accept(reply["transport"]["sdp"])
        await line.opened()
        return line, line.close

    async def _hear(self, line: Transport) -> None:
        async def speak() -> None:
            while self._model == ECHO:
                await line.send_audio(TONE)
                await asyncio.sleep(FRAME_MS / 1000)

        speaking = asyncio.create_task(speak())
        async with asyncio.timeout(PATIENCE_S):
            async for item in line.events():
                if not isinstance(item, bytes):
                    self._after = item.get("sequence_number", self._after)
                    self._resumable = item if "token" in item else self._resumable
                elif self._resumable and np.frombuffer(item, "<i2").max() > AUDIBLE_PEAK:
                    break
        speaking.cancel()


async def measure(model: str, rounds: int, first: Server, second: Server) -> None:
    for transport in "websocket", "webrtc":
        for place, then in ("the same gateway", first), ("another gateway", second):
            times_ms = []
            for _ in range(rounds):
                trial = Trial(model)
                times_ms.append(await trial.run(getattr(trial, transport), first, then))
            figures = {"p50_ms": round(statistics.median(times_ms)), "max_ms": round(max(times_ms))}
            print(json.dumps({"model": model, "transport": transport, "to": place} | figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=ECHO)
    parser.add_argument("--rounds", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        env = {"ANTIPHON_DATABASE_URL": f"sqlite:///{folder}/shared.db"}
        first, second = (
            stack.enter_context(running_server(Path(folder, n), "--models", options.model, env=env))
            for n in ("first", "second")
        )
        asyncio.run(measure(options.model, options.rounds, first, second))


if __name__ == "__main__":
    main()
