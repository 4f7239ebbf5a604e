"""The process's one 20 ms tick."""

import asyncio
import time
from collections.abc import Callable

from antiphon.api.media.input_buffer import FRAME_S

# After a longer stall, the time is written off. Up to it, the missed ticks run at once.
MAX_CATCH_UP_S = 1


class Clock:
    """Each deadline counts from the one before, not from when it ran, so there is no drift."""

    def __init__(self, on_tick: Callable[[float], None]) -> None:
        self.late_ticks = 0
        self._on_tick = on_tick
        self._loop = asyncio.get_running_loop()
        # uvloop's own time has whole milliseconds only.
        self._due_s = time.monotonic()
        self._loop.call_soon(self._run)

    def _run(self) -> None:
        now_s = time.monotonic()
        self.late_ticks += now_s - self._due_s > FRAME_S
        if now_s - self._due_s > MAX_CATCH_UP_S:
            self._due_s = now_s
        self._due_s += FRAME_S
        try:
            self._on_tick(now_s)
        finally:
            self._loop.call_later(self._due_s - time.monotonic(), self._run)
