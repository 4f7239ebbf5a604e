"""Finds the workers that are far worse than their peers: those of the same engine and region."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from statistics import median_low
from typing import NamedTuple

from antiphon.api.telemetry.readings import WHOLE_REPLY, Place, Sheet


class _Bar(NamedTuple):
    """A worker must be worse by both the factor and the margin, on at least so many samples."""

    factor: float
    margin: float
    samples: int


_TRIP_BAR = _Bar(3, 0.015, 100)
_BARS = {
    "link": _TRIP_BAR,
    "queue": _TRIP_BAR,
    "model": _TRIP_BAR,
    "reply": _Bar(2, 0.3, 10),
    "late_frames": _Bar(3, 0.01, 500),
}


def judge(sheets: Mapping[Place, Sheet]) -> dict[tuple[Place, str], bool]:
    """For each place and measure with enough samples, whether it stands out."""
    groups = defaultdict[tuple[str, str, str], dict[Place, float]](dict)
    for place, sheet in sheets.items():
        for measure, value, samples in _measures(sheet):
            if place.worker and samples >= _BARS[measure].samples:
                groups[measure, place.engine, place.region][place] = value
    verdicts = {}
    for (measure, _, _), values in groups.items():
        # The lower median, so that of two workers each is held to the better.
        usual, bar = median_low(values.values()), _BARS[measure]
        for place, value in values.items():
            verdicts[place, measure] = value > max(usual * bar.factor, usual + bar.margin)
    return verdicts


def _measures(sheet: Sheet) -> Iterator[tuple[str, float, int]]:
    for source, times in sheet.delays.items():
        if source in _BARS:
            yield source, times.quantile_s(0.9), sum(times.counts)
    if replies := sheet.replies.get(WHOLE_REPLY):
        yield "reply", replies.quantile_s(0.5), sum(replies.counts)
    if sheet.frames:
        yield "late_frames", sheet.filled_frames / sheet.frames, sheet.frames
