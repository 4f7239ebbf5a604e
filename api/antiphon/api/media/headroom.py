"""Whether this process has the time for another call. It does no I/O and reads no clock.

It goes by the CPU time that the process itself uses, since late ticks alone may be the doing of
other programs. Calls that are too new to show in that count at what such calls usually cost, so a
burst cannot get in ahead of the measurement. Every load here is a share of one core.
"""

from collections import deque
from statistics import median_low
from typing import NamedTuple

USUAL_COSTS = {"websocket": 0.005, "webrtc": 0.015}
# So that it keeps up even while another program takes half of its core.
DEFAULT_LOAD_PERCENT = 50
# Calls that should cost less than this are never too many.
_FEW_CALLS_COST = 0.05
# Shadows are shed at this share of the limit.
_TIGHT = 0.8
# From this share of the limit on, ticks that keep running late refuse calls too.
_LOADED = 0.75
_SPANS = 8
# How far a measurement corrects the usual costs, and how much of it that takes.
_CORRECTIONS, _PRIOR_COST = (0.5, 3), 0.1


class _Span(NamedTuple):
    load: float
    usual_cost: float
    correction: float
    had_late_tick: bool


class Headroom:
    def __init__(self, load_percent: float = DEFAULT_LOAD_PERCENT) -> None:
        # Of the calls that run, or are about to.
        self.usual_cost = 0.0
        self._limit = load_percent / 100
        self._spans = deque([_Span(0, 0, 1, False)] * _SPANS, _SPANS)

    @property
    def load(self) -> float:
        """What its calls need, which is what it uses unless it is kept from its core."""
        return median_low(span.load for span in self._spans)

    @property
    def is_full(self) -> bool:
        return self._reaches(self._limit)

    @property
    def is_tight(self) -> bool:
        """It turns true before `is_full` does."""
        return self._reaches(_TIGHT * self._limit)

    def end_span(self, load: float, usual_cost: float, had_late_tick: bool) -> None:
        """`usual_cost` is that of the calls which caused this `load`."""
        # A process that is kept from its core uses less than its calls need.
        load = max(load, usual_cost) if had_late_tick else load
        least, most = _CORRECTIONS
        correction = min(most, max(least, (load + _PRIOR_COST) / (usual_cost + _PRIOR_COST)))
        self._spans.append(_Span(load, usual_cost, correction, had_late_tick))

    def _reaches(self, limit: float) -> bool:
        if (cost := self.usual_cost) < _FEW_CALLS_COST:
            return False
        spans = self._spans
        # The median, so that the work of starting calls is not taken for that of running them.
        expected = median_low(one.load + (cost - one.usual_cost) * one.correction for one in spans)
        is_behind = spans[-1].had_late_tick and spans[-2].had_late_tick
        return expected >= (_LOADED * limit if is_behind else limit)
