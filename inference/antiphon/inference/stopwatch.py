"""Times a scheduler's work, so that media can tell a slow model from a queue or a slow link."""

import asyncio
import math
import time
from collections.abc import Hashable

from antiphon.inference.link import messages as link
from antiphon.inference.scheduler import Scheduler, SessionMessage

# A tick waits unseen in its socket while the loop is held up, so a timer is set for just after the
# next is expected. If that runs on time the loop was free, and the tick is late on the link.
_EXPECTED_S, _PROBE_S, _MOST_PROBES = 0.022, 0.005, 200
# Work that follows other work this closely was waiting for it.
_SAME_STRETCH_S = 0.001
_SPAN_S, _SPAN_WEIGHT = 0.25, 0.25


class Stopwatch:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._sessions: dict[str, int] = {}
        self._busy_from_s = self._busy_until_s = self._worked_s = self._busy_share = 0.0
        self._span_from_s, self._cpu_s = time.monotonic(), time.thread_time()
        self._timer: asyncio.TimerHandle | None = None
        self._due_s = math.inf

    def handle(self, owner: Hashable, message: SessionMessage | link.Tick) -> list[link.FromWorker]:
        """The scheduler's answers, with a `Pace` on that to a tick."""
        start_s = time.monotonic()
        replies = self._scheduler.handle(owner, message)
        end_s = time.monotonic()
        self._was_busy(min(start_s, self._due_s), end_s)
        self._worked_s += end_s - start_s
        if end_s - self._span_from_s >= _SPAN_S:
            self._end_span(end_s)
        if isinstance(message, link.Tick) and message.sent_s:
            output, times = replies[0], (start_s - self._busy_from_s, end_s - start_s)
            assert isinstance(output, link.Output)
            pace = link.Pace(message.sent_s, *times, self._busy_share, self._sessions)
            replies[0] = link.Output(output.frames, pace)
            if message.frames:
                self._watch(end_s, _EXPECTED_S, _MOST_PROBES)
        return replies

    def _was_busy(self, from_s: float, until_s: float) -> None:
        if from_s - self._busy_until_s > _SAME_STRETCH_S:
            self._busy_from_s = from_s
        self._busy_until_s = until_s

    def _end_span(self, now_s: float) -> None:
        # A step may wait for a device, which takes no CPU, and the link's work is outside any step.
        cpu_s = time.thread_time()
        share = min(1, max(self._worked_s, cpu_s - self._cpu_s) / (now_s - self._span_from_s))
        self._busy_share += (share - self._busy_share) * _SPAN_WEIGHT
        self._span_from_s, self._cpu_s, self._worked_s = now_s, cpu_s, 0
        self._sessions = dict(self._scheduler.sessions)

    def _watch(self, now_s: float, delay_s: float, probes: int) -> None:
        if self._timer:
            self._timer.cancel()
        self._due_s = now_s + delay_s
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._probe, probes - 1)

    def _probe(self, probes: int) -> None:
        now_s = time.monotonic()
        self._was_busy(min(self._due_s, now_s), now_s)
        self._timer, self._due_s = None, math.inf
        if probes:
            self._watch(now_s, _PROBE_S, probes)
