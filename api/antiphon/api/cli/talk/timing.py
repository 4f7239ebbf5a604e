"""When a microphone would capture audio, and when a speaker would play it."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator

from antiphon.api.cli.talk.audio import FRAME_MS


class Clock:
    """Milliseconds since its creation."""

    def __init__(self) -> None:
        self._origin_s = time.monotonic()

    @property
    def now_ms(self) -> float:
        return (time.monotonic() - self._origin_s) * 1000

    async def sleep_until(self, at_ms: float) -> None:
        await asyncio.sleep(max(0, at_ms - self.now_ms) / 1000)

    async def frames(self) -> AsyncIterator[int]:
        """Yields each frame's index once its last sample has passed. Delays do not add up."""
        for index in itertools.count():
            await self.sleep_until((index + 1) * FRAME_MS)
            yield index


class Playout:
    """A speaker that plays chunks in order, none before it arrives, and drops no sound.

    A late chunk delays those behind it. The speaker makes that up by skipping exact silence.
    """

    # After this long without audio, the next chunk starts a new stream.
    STREAM_GAP_MS = 500

    def __init__(self, rate_hz: int, buffer_ms: int = 0) -> None:
        self._rate_hz = rate_hz
        self._buffer = rate_hz * buffer_ms // 1000
        self._due: int | None = None  # Where the next chunk belongs, if the stream is on time.
        self._end = 0

    def place(self, length: int, silent: bool, arrived_ms: float) -> int:
        """Returns the sample at which a chunk starts. A silent one may overlap those before it."""
        arrived = round(arrived_ms * self._rate_hz / 1000)
        if self._due is None or arrived - self._end > self._rate_hz * self.STREAM_GAP_MS // 1000:
            self._due = arrived + self._buffer
        start = max(arrived, self._due, 0 if silent else self._end)
        self._due += length
        self._end = max(self._end, start + length)
        return start
