"""The process's one 20 ms tick."""

import asyncio
import time
from collections import deque
from collections.abc import Callable

from antiphon.api.media.input_buffer import FRAME_S

# After a longer stall, the time is written off. Up to it, the missed ticks run at once.
MAX_CATCH_UP_S = 1


class Punctuality:
    """`late_ticks` ran over a frame behind. `unread_s` has how late each of the latest began."""

    def __init__(self) -> None:
        self.late_ticks = 0
        self.unread_s = deque[float](maxlen=256)


class Clock:
    """Each deadline counts from the one before, not from when it ran, so there is no drift."""

    def __init__(self, on_tick: Callable[[float], None], punctuality: Punctuality) -> None:
        self._on_tick, self._punctuality = on_tick, punctuality
        self._loop = asyncio.get_running_loop()
        # uvloop's own time has whole milliseconds only.
        self._due_s = time.monotonic()
        self._loop.call_soon(self._run)

    def _run(self) -> None:
        now_s = time.monotonic()
        self._punctuality.unread_s.append(late_s := max(0.0, now_s - self._due_s))
        self._punctuality.late_ticks += late_s > FRAME_S
        if late_s > MAX_CATCH_UP_S:
            self._due_s = now_s
        self._due_s += FRAME_S
        try:
            self._on_tick(now_s)
        finally:
            self._loop.call_later(self._due_s - time.monotonic(), self._run)
