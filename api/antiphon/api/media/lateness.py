"""How long input must wait so that it can play without a hole.

A piece of the caller's stream has an *offset* at any moment: that time less its place in the
stream. Pieces that arrive on time all arrive at one offset, and late ones at a higher one. A buffer
plays at just above the offset that recent pieces needed, which also follows a drifting clock.
"""

from collections import deque

# Keeps the delay from flapping when pieces arrive right on a tick.
HYSTERESIS_S = 0.002
# Lateness is remembered as the worst offset in each of the last few spans.
_SPAN_S = 0.5
_SPANS = 6


class Lateness:
    def __init__(self) -> None:
        self.latest_offset_s = 0.0
        self._recurring_offset_s = 0.0
        self._span_start_s = float("-inf")
        self._worst_offsets_s: deque[float] = deque(maxlen=_SPANS)

    def arrived(self, place_s: float, now_s: float) -> None:
        self.latest_offset_s = offset_s = now_s - place_s
        worst = self._worst_offsets_s
        if now_s - self._span_start_s >= _SPAN_S:
            self._span_start_s = now_s
            worst.append(offset_s)
        elif offset_s > worst[-1]:
            worst[-1] = offset_s
        else:
            return
        # The second worst: jitter recurs and is allowed for, while one stall is forgiven at once.
        self._recurring_offset_s = sorted(worst)[-2:][0]

    def overdue_s(self, place_s: float, now_s: float) -> float:
        """How long ago this place in the stream could safely have played."""
        return now_s - place_s - max(self._recurring_offset_s, self.latest_offset_s)
