"""Hundreds of `echo` callers on WebSockets, cheap enough to share a small machine with a server."""

import asyncio
import json
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast, override
from urllib.parse import urlsplit

import pybase64
from websockets.frames import Frame, Opcode

from antiphon.api.cli.talk.timing import Clock
from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS
from load.caller import LATE_MS

_AUDIO = b'{"type":"session.output_audio.delta"'
_PHASES = 4


def _framed(**event: object) -> bytes:
    text = json.dumps(event, separators=(",", ":")).encode()
    return Frame(Opcode.TEXT, text).serialize(mask=True)


def _script() -> list[bytes]:
    """1.5 s of loud noise, then a pause of 0.5 s with the faint noise of a room."""
    chance = random.Random(0)
    loud = [chance.randbytes(FRAME_BYTES) for _ in range(75)]
    faint = [bytes(chance.randrange(20) * (1 - n % 2) for n in range(FRAME_BYTES))] * 25
    kind = "session.input_audio.append"
    return [_framed(type=kind, audio=pybase64.b64encode_as_string(pcm)) for pcm in loud + faint]


class Line(asyncio.Protocol):
    """One attempt to call. It is `settled` once it has started or been refused.

    A frame is late if it comes over 20 ms after its playout time, counted from the first frame.
    """

    def __init__(self, key: str) -> None:
        self.settled = asyncio.Event()
        self.status = self.frames = self.late_frames = 0
        self.started = self.closed = False
        self.retry_after_s: int | None = None
        self.answer_ms = 0.0
        self._key, self._received = key, b""
        self._asked_s, self._first_s = time.monotonic(), 0.0

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.write(
            f"GET /v1/live/sessions HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self._key}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
            "Sec-WebSocket-Version: 13\r\n\r\n".encode()
        )

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self.closed = True
        self.settled.set()

    @override
    def data_received(self, data: bytes) -> None:
        data, now_s = self._received + data, time.monotonic()
        if not self.status and b"\r\n\r\n" in data:
            head, _, data = data.partition(b"\r\n\r\n")
            self._answered(head.decode().lower().split("\r\n"), now_s)
        # RFC 6455, 5.2, for a server's frames of under 64 KiB.
        while self.status == 101 and len(data) >= 4:
            start, length = (4, int.from_bytes(data[2:4])) if data[1] == 126 else (2, data[1])
            if len(data) < start + length:
                break
            self._take(data[0] & 0x0F, data[start : start + length], now_s)
            data = data[start + length :]
        self._received = data

    def _answered(self, head: list[str], now_s: float) -> None:
        self.status, self.answer_ms = int(head[0].split()[1]), 1000 * (now_s - self._asked_s)
        if self.status == 101:
            self.transport.write(_framed(type="session.start", session={"model": "echo"}))
        else:
            retry_after = dict(line.split(": ", 1) for line in head[1:]).get("retry-after")
            self.retry_after_s = int(retry_after) if retry_after else None
            self.transport.close()

    def _take(self, opcode: int, payload: bytes, now_s: float) -> None:
        if payload.startswith(_AUDIO):
            self._first_s = self._first_s or now_s
            self.late_frames += 1000 * (now_s - self._first_s) - self.frames * FRAME_MS > LATE_MS
            self.frames += 1
        elif opcode == Opcode.PING:
            self.transport.write(Frame(Opcode.PONG, payload).serialize(mask=True))
        elif opcode == Opcode.CLOSE:
            self.transport.close()
        elif json.loads(payload)["type"] == "session.started":
            self.started = True
            self.settled.set()


class Crowd:
    def __init__(self, base_url: str, key: str) -> None:
        self.admitted: list[Line] = []
        self.refused: list[Line] = []
        self.worst_stall_ms = 0.0
        self._script = _script()
        self._url, self._key = urlsplit(base_url), key

    async def dial(self) -> Line:
        host, port = self._url.hostname or "", self._url.port or 80
        line = Line(self._key)
        await asyncio.get_running_loop().create_connection(lambda: line, host, port)
        await line.settled.wait()
        (self.admitted if line.started else self.refused).append(line)
        return line

    async def speak(self, phase: int) -> None:
        script = self._script
        await asyncio.sleep(phase * FRAME_MS / _PHASES / 1000)
        async for index in (clock := Clock()).frames():
            self.worst_stall_ms = max(self.worst_stall_ms, clock.now_ms - (index + 1) * FRAME_MS)
            for offset, line in enumerate(self.admitted[phase::_PHASES]):
                if not line.closed:
                    line.transport.write(script[(index + 7 * offset) % len(script)])


@asynccontextmanager
async def crowd(base_url: str, key: str) -> AsyncIterator[Crowd]:
    """Its admitted callers speak until the end."""
    callers = Crowd(base_url, key)
    speaking = [asyncio.create_task(callers.speak(phase)) for phase in range(_PHASES)]
    try:
        yield callers
    finally:
        for task in speaking:
            task.cancel()
        await asyncio.wait(speaking)
        for line in callers.admitted:
            line.transport.abort()
