"""A call's clock, and the pace at which a microphone would capture audio."""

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
