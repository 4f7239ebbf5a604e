"""The round trips of ticks to one worker, and whether it can take more. It reads no clock."""

import math
from collections import deque
from typing import NamedTuple

from antiphon.inference.link.messages import Pace

# With fewer, a worker's slots alone decide: whatever makes it slow, it is not its load.
FEW_SESSIONS = 16
MOST_BUSY_SHARE = 0.7
# Media fills a frame with silence at 35 ms.
MOST_BACKLOG_S = 0.015
_SPANS = 8
# In each span, so that a route which has grown longer stops counting as a queue.
_FLOOR_RISE_S = 0.000_05
_MOST_UNREAD = 256


class Trip(NamedTuple):
    link: float
    queue: float
    model: float


class Trips:
    def __init__(self) -> None:
        self.pace: Pace | None = None
        self.is_strained = False
        self._unread = deque[tuple[Pace, float]](maxlen=_MOST_UNREAD)
        self._floor_s = math.inf
        self._backlogged = deque([False] * _SPANS, _SPANS)

    def answered(self, pace: Pace, now_s: float) -> None:
        self._unread.append((pace, now_s))

    def end_span(self) -> list[Trip]:
        """Splits each trip since the last call into its parts, in seconds."""
        trips = []
        for pace, answered_s in self._unread:
            rest_s = max(0.0, answered_s - pace.sent_s - pace.step_s)
            queue_s = min(rest_s, pace.waited_s)
            trips.append(Trip(rest_s - queue_s, queue_s, pace.step_s))
        if trips:
            self.pace = self._unread[-1][0]
            self._unread.clear()
            self._judge(trips, self.pace)
        return trips

    def _judge(self, trips: list[Trip], pace: Pace) -> None:
        # The quickest trip shows a standing queue, and no hiccup of the machine moves it.
        self._floor_s = min(self._floor_s + _FLOOR_RISE_S, min(trips).link)
        self._backlogged.append(min(map(sum, trips)) - self._floor_s >= MOST_BACKLOG_S)
        behind = pace.busy_share >= MOST_BUSY_SHARE or sum(self._backlogged) > _SPANS / 2
        self.is_strained = behind and sum(pace.sessions.values()) >= FEW_SESSIONS
