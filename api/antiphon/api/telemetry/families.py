"""The totals as Prometheus metrics. docs/monitoring.md lists them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from antiphon.api.telemetry.readings import BOUNDS_S, Histogram, Place
from antiphon.api.telemetry.totals import Totals

_ENDS = [*map(floatToGoString, BOUNDS_S), "+Inf"]
_PLACE, _MEDIA = Place._fields, ["media"]

type _Rows[Value] = Iterable[tuple[Sequence[str], Value]]


class Families(Collector):
    def __init__(self, totals: Totals) -> None:
        self._totals = totals

    def collect(self) -> Iterator[Metric]:
        yield from self._of_calls()
        yield from self._of_workers()
        yield from self._of_media()

    def _of_calls(self) -> Iterator[Metric]:
        sheets = self._totals.sheets.items()
        yield _histogram(
            "delay_seconds",
            "The delay that each source adds.",
            [*_PLACE, "source"],
            (((*at, name), one) for at, sheet in sheets for name, one in sheet.delays.items()),
        )
        yield _histogram(
            "reply_seconds",
            "From the end of the caller's speech to the reply, by the engine's stage.",
            [*_PLACE, "stage"],
            (((*at, name), one) for at, sheet in sheets for name, one in sheet.replies.items()),
        )
        yield _counter("frames", "Frames played.", _PLACE, ((at, s.frames) for at, s in sheets))
        yield _counter(
            "late_frames",
            "Frames filled in for a slow worker, or sent by a tick that was over 20 ms late.",
            [*_PLACE, "cause"],
            [((*at, "worker"), sheet.filled_frames) for at, sheet in sheets]
            + [((*at, "media"), sheet.delayed_frames) for at, sheet in sheets],
        )
        ended, failed = [(at, s.ended) for at, s in sheets], [(at, s.failed) for at, s in sheets]
        yield _counter("ended_sessions", "Sessions that ended, for any reason.", _PLACE, ended)
        yield _counter("failed_sessions", "Sessions ended by a server's fault.", _PLACE, failed)
        refusals = (([cause], count) for cause, count in self._totals.refusals.items())
        yield _counter("refusals", "Calls refused for lack of room.", ["cause"], refusals)

    def _of_workers(self) -> Iterator[Metric]:
        for name, field, meaning in (
            ("sessions", "sessions", "This gateway's sessions on the worker."),
            ("slots", "slots", "The worker's slots, or 0 while it is to get no calls."),
            ("free_slots", "free_slots", "Those of them that a new call could have."),
            ("worker_busy_ratio", "busy_share", "How busy the worker's frame clock is."),
        ):
            rooms = self._totals.rooms.items()
            yield _gauge(name, meaning, _PLACE, ((at, getattr(one, field)) for at, one in rooms))
        yield _gauge(
            "worker_outlier",
            "1 while the worker is far worse than its peers on this measure.",
            [*_PLACE, "measure"],
            (((*at, measure), flag) for (at, measure), flag in self._totals.verdicts.items()),
        )

    def _of_media(self) -> Iterator[Metric]:
        latest = self._totals.latest.items()
        answers = (([name], one is not None) for name, one in latest)
        yield _gauge("media_up", "1 if the media process answers.", _MEDIA, answers)
        for name, field, meaning in (
            ("media_load_ratio", "load_share", "The share of a core that its calls need."),
            ("media_unstored_journals", "unstored_journals", "Sessions open or yet to be stored."),
            ("media_jobs", "jobs", "Backend requests and tool calls under way."),
        ):
            rows = (([media_id], getattr(one, field)) for media_id, one in latest if one)
            yield _gauge(name, meaning, _MEDIA, rows)
        ticks = (([name], one) for name, one in self._totals.tick_lateness.items())
        yield _histogram("tick_lateness_seconds", "How late each tick began.", _MEDIA, ticks)


def _histogram(name: str, meaning: str, labels: Sequence[str], rows: _Rows[Histogram]) -> Metric:
    family = HistogramMetricFamily(f"antiphon_{name}", meaning, labels=labels)
    for values, one in rows:
        family.add_metric(values, list(zip(_ENDS, accumulate(one.counts), strict=True)), one.sum_s)
    return family


def _counter(name: str, meaning: str, labels: Sequence[str], rows: _Rows[float]) -> Metric:
    return _filled(CounterMetricFamily(f"antiphon_{name}", meaning, labels=labels), rows)


def _gauge(name: str, meaning: str, labels: Sequence[str], rows: _Rows[float]) -> Metric:
    return _filled(GaugeMetricFamily(f"antiphon_{name}", meaning, labels=labels), rows)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, rows: _Rows[float]) -> Metric:
    for values, value in rows:
        family.add_metric(values, value)
    return family
