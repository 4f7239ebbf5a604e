"""Callers light enough to run fifty beside a fleet. Each numbers its frames."""

import asyncio
import base64
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import WebSocketException

from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS

# Loud enough never to pass for silence, which media may drop to catch up.
_FIRST_LEVEL = 3_000
_RESUME_FOR_S = 30


@cache
def _frame(number: int) -> str:
    pcm = (_FIRST_LEVEL + number).to_bytes(2, "little") * (FRAME_BYTES // 2)
    return json.dumps(
        {"type": "session.input_audio.append", "audio": base64.b64encode(pcm).decode()}
    )


class Caller:
    """`urls` gives the gateways to try, as a load balancer would."""

    def __init__(self, urls: Callable[[], list[str]], key: str, resumable: bool) -> None:
        self.sent, self.dropped = 0, False
        self.echoed: list[int] = []
        # For each resume, how long it went without a connection.
        self.gaps_s: list[float] = []
        self.speaking, self.started = True, asyncio.Event()
        self._urls, self._resumable = urls, resumable
        self._headers = {"Authorization": f"Bearer {key}"}
        self._id, self._after, self._closed = "", 0, False

    async def run(self, first_url: str) -> None:
        self._line = await self._connect(first_url, "")
        own = {"antiphon": {"resume": True, "events": True}} if self._resumable else {}
        start = {"type": "session.start", "session": {"model": "echo", **own}}
        await self._line.send(json.dumps(start))
        speech = asyncio.create_task(self._speak())
        while not self.dropped:
            with suppress(WebSocketException):
                await self._listen()
            if self._closed:
                break
            self.dropped = not (self._resumable and await self._resume())
        speech.cancel()
        self.started.set()

    async def close(self) -> None:
        self._closed = True
        with suppress(WebSocketException):
            await self._line.send(json.dumps({"type": "session.close"}))

    async def _connect(self, url: str, query: str) -> ClientConnection:
        address = f"{url.replace('http', 'ws', 1)}/live/sessions{query}"
        return await connect(
            address, additional_headers=self._headers, proxy=None, compression=None
        )

    async def _resume(self) -> bool:
        lost_s = time.monotonic()
        while time.monotonic() - lost_s < _RESUME_FOR_S:
            for url in self._urls():
                with suppress(OSError, WebSocketException):
                    self._line = await self._connect(url, f"?resume={self._id}&after={self._after}")
                    self.gaps_s.append(time.monotonic() - lost_s)
                    return True
            await asyncio.sleep(0.1)
        return False

    async def _listen(self) -> None:
        async for message in self._line:
            event = json.loads(message)
            self._after = event.get("sequence_number", self._after)
            match event["type"]:
                case "session.output_audio.delta":
                    if level := int.from_bytes(base64.b64decode(event["delta"][:4])[:2], "little"):
                        self.echoed.append(level - _FIRST_LEVEL)
                case "session.started":
                    self._id = event["session"]["id"]
                    self.started.set()
                case "antiphon.session.resumable":
                    self._headers["Antiphon-Resume-Token"] = event["token"]
                case "session.closed" if not self._closed:
                    self._closed = self.dropped = True

    async def _speak(self) -> None:
        await self.started.wait()
        due_s = time.monotonic()
        while self.speaking:
            with suppress(WebSocketException):
                await self._line.send(_frame(self.sent))
                self.sent += 1
            due_s += FRAME_MS / 1000
            await asyncio.sleep(due_s - time.monotonic())
