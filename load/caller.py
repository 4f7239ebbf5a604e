"""A scripted caller for any server that speaks the protocol.

    async with call(url, key, {"model": "gpt-live-1"}) as caller:
        asked = await caller.say(speak("What is the capital of France?"))
        reply = await caller.reply(asked.end_ms)
        print(reply.start_ms - asked.end_ms, caller.answered(asked.end_ms))

All times are milliseconds on one clock, which starts when `session.started` arrives.
"""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any, NamedTuple, Protocol

import numpy as np

from antiphon.api.cli.talk.audio import FRAME_MS, RATE_HZ, resample
from antiphon.api.cli.talk.connection import CallError, Event, open_session
from antiphon.api.cli.talk.timing import Clock
from antiphon.inference.link.pcm import Samples
from load.formats import PCM_24K, Format
from load.playout import Playout
from load.signals import Clip, Span, Track, gain, sounds

LATE_MS = 20
ROOM_DB = -65
# A-law has no code for zero, so its silence is this far from it.
_SILENT_PEAK = 8 / 32768


class Transport(Protocol):
    async def send(self, event: Mapping[str, Any]) -> None: ...
    async def send_audio(self, audio: bytes) -> None: ...
    def events(self) -> AsyncIterator[Event | bytes]: ...
    async def hang_up(self, reader: asyncio.Task[None]) -> None: ...


class Arrival(NamedTuple):
    at_ms: float
    event: Event


class Chunk(NamedTuple):
    at_ms: float
    samples: Samples


class Caller:
    """Streams a microphone without a break, and records both sides of the call.

    `microphone` is all that was sent, and `speaker` the output as a speaker would have played it.
    `chunks` is the output as it arrived, and `arrivals` every other event.
    """

    def __init__(self, connection: Transport, audio_format: Format, room_db: float | None) -> None:
        self.connection = connection
        self.clock = Clock()
        self.microphone, self.speaker = Track(audio_format.rate), Track(audio_format.rate)
        self.chunks: list[Chunk] = []
        self.arrivals: list[Arrival] = []
        self.said: list[tuple[Span, str]] = []
        self.worst_send_delay_ms = 0.0
        self._format = audio_format
        self._room_gain = np.float32(0) if room_db is None else gain(room_db)
        self._echo_gain, self._echo_delay_ms = np.float32(0), 0.0
        self._reader = asyncio.create_task(self._read())
        self._writer = asyncio.create_task(self._write())

    @property
    def now_ms(self) -> float:
        return self.clock.now_ms

    def play(self, clip: Clip, at_ms: float | None = None) -> Span:
        """Schedules a clip for `at_ms` or now, and returns when its speech starts and ends."""
        rate_hz = self._format.rate
        samples = resample(clip.samples, RATE_HZ, rate_hz)
        start = math.ceil(max(at_ms or 0, self.now_ms) * rate_hz / 1000)
        self.microphone.mix(start, samples)
        span = clip.speech.shifted(start * 1000 / rate_hz)
        self.said.append((span, clip.text))
        return span

    async def say(self, clip: Clip, at_ms: float | None = None) -> Span:
        """Like `play`, but returns once the speech has ended."""
        span = self.play(clip, at_ms)
        await self.wait_until(span.end_ms)
        return span

    def loop_back(self, gain_db: float = -20, delay_ms: float = 150) -> None:
        """From now on the microphone picks up the speaker."""
        self._echo_gain, self._echo_delay_ms = gain(gain_db), delay_ms

    async def send(self, event: Mapping[str, Any]) -> None:
        await self.connection.send(event)

    def events(self, kind: str, since_ms: float = 0, until_ms: float = math.inf) -> list[Arrival]:
        return [
            arrival
            for arrival in self.arrivals
            if arrival.event["type"] == kind and since_ms <= arrival.at_ms < until_ms
        ]

    def heard(self, since_ms: float = 0, until_ms: float = math.inf) -> str:
        """The transcript of the caller that arrived between these times."""
        return _text(self.events("session.input_transcript.delta", since_ms, until_ms))

    def answered(self, since_ms: float = 0, until_ms: float = math.inf) -> str:
        """The transcript of the assistant that arrived between these times."""
        return _text(self.events("session.output_transcript.delta", since_ms, until_ms))

    def sounds(self, since_ms: float = 0, until_ms: float | None = None) -> list[Span]:
        """When the assistant was audible, up to now. Silences under 200 ms are bridged."""
        played = self.speaker.between(since_ms, self.now_ms if until_ms is None else until_ms)
        return [span.shifted(since_ms) for span in sounds(played, self._format.rate)]

    def lateness_ms(self) -> list[tuple[float, float]]:
        """For each chunk, when it arrived and how long that was after its playout time.

        Playout times count from the first chunk, so this suits only a steady stream.
        """
        result, played_ms = [], 0.0
        for at_ms, samples in self.chunks:
            result.append((at_ms, at_ms - self.chunks[0].at_ms - played_ms))
            played_ms += len(samples) * 1000 / self._format.rate
        return result

    async def wait_for[T](self, find: Callable[[], T], timeout_ms: float) -> T:
        """Calls `find` every frame, and returns its first true result or, in the end, its last."""
        deadline_ms = self.now_ms + timeout_ms
        while not (found := find()) and (left_ms := deadline_ms - self.now_ms) > 0:
            for task in (self._reader, self._writer):
                if task.done():
                    task.result()
                    raise CallError(f"the server closed the session: {self.arrivals[-2:]}")
            await asyncio.sleep(min(FRAME_MS, left_ms) / 1000)
        return found

    async def wait_until(self, at_ms: float) -> None:
        await self.wait_for(lambda: False, at_ms - self.now_ms)

    async def first_sound(self, since_ms: float, timeout_ms: float = 8000) -> float | None:
        """Waits for the assistant to be audible, and returns when that began."""
        found = await self.wait_for(lambda: self.sounds(since_ms), timeout_ms)
        return found[0].start_ms if found else None

    async def quiet(self, for_ms: float = 800, timeout_ms: float = 30_000) -> bool:
        """Waits until the assistant has been silent for this long."""
        return await self.wait_for(lambda: not self.sounds(self.now_ms - for_ms), timeout_ms)

    async def reply(
        self, since_ms: float, quiet_ms: float = 800, timeout_ms: float = 30_000
    ) -> Span:
        """Waits for a whole reply and returns its span, or raises `TimeoutError`."""
        if await self.first_sound(since_ms, timeout_ms) is None:
            raise TimeoutError(f"no reply in {timeout_ms} ms; heard {self.heard()!r}")
        if not await self.quiet(quiet_ms, timeout_ms):
            raise TimeoutError(f"the reply went on for over {timeout_ms} ms")
        spans = self.sounds(since_ms)
        return Span(spans[0].start_ms, spans[-1].end_ms)

    async def hang_up(self) -> None:
        self._writer.cancel()
        await asyncio.wait([self._writer])
        if not self._reader.done():
            await self.connection.hang_up(self._reader)
        elif not self._reader.cancelled():
            self._reader.result()

    async def _write(self) -> None:
        random = np.random.default_rng(0)
        size = self._format.rate * FRAME_MS // 1000
        async for index in self.clock.frames():
            frame = Span(index * FRAME_MS, (index + 1) * FRAME_MS)
            echo = self._echo_gain * self.speaker.between(*frame.shifted(-self._echo_delay_ms))
            room = self._room_gain * random.standard_normal(size, np.float32)
            self.microphone.mix(index * size, echo + room)
            await self.connection.send_audio(self._format.encode(self.microphone.between(*frame)))
            self.worst_send_delay_ms = max(self.worst_send_delay_ms, self.now_ms - frame.end_ms)

    async def _read(self) -> None:
        playout = Playout(self._format.rate)
        async for item in self.connection.events():
            at_ms = self.now_ms
            if isinstance(item, bytes):
                samples = self._format.decode(item)
                silent = bool(np.abs(samples).max(initial=0) <= _SILENT_PEAK)
                self.speaker.mix(playout.place(len(samples), silent, at_ms), samples)
                self.chunks.append(Chunk(at_ms, samples))
            else:
                self.arrivals.append(Arrival(at_ms, item))


@asynccontextmanager
async def call(
    url: str,
    key: str | None,
    config: Mapping[str, Any],
    *,
    audio_format: Format = PCM_24K,
    room_db: float | None = ROOM_DB,
) -> AsyncIterator[Caller]:
    """Holds a session with the settings in `config`. `room_db=None` makes silence exact."""
    if audio_format != PCM_24K:
        config = {**config, "audio": {**config.get("audio", {}), "format": asdict(audio_format)}}
    async with open_session(url, key, config) as connection:
        caller = Caller(connection, audio_format, room_db)
        try:
            yield caller
        finally:
            await caller.hang_up()


def _text(arrivals: list[Arrival]) -> str:
    return "".join(arrival.event["delta"] for arrival in arrivals).strip()
