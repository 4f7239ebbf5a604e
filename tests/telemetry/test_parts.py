import json
import logging
import subprocess
import sys
from types import SimpleNamespace

import pytest

from antiphon.api.telemetry import outliers
from antiphon.api.telemetry.readings import Histogram, Place, Readings, Room, Sheet
from antiphon.api.telemetry.totals import FORGET_AFTER_S, WINDOW_S, Totals
from antiphon.inference import stopwatch
from antiphon.inference.echo import EchoEngine
from antiphon.inference.link import messages as link
from antiphon.inference.link.logs import JsonFormatter
from antiphon.inference.scheduler import Scheduler


def at(worker, region="north", engine="echo"):
    return Place(worker, engine, "v1", region)


def sheet(link_s, samples=200):
    (made := Sheet(frames=samples)).delay("link").observe([link_s] * samples)
    return made


def readings(sheets, rooms=()):
    return Readings(sheets, Histogram(), {}, dict(rooms), 0, 0, 0)


def flagged(verdicts):
    return {(place.worker, measure) for (place, measure), flag in verdicts.items() if flag}


@pytest.mark.parametrize(
    ("sheets", "expected"),
    [
        ({at("a"): sheet(0.001), at("b"): sheet(0.03)}, {("b", "link")}),
        ({at("a"): sheet(0.0001), at("b"): sheet(0.008)}, set()),
        ({at("a"): sheet(0.03), at("b"): sheet(0.06)}, set()),
        ({at("a"): sheet(0.001), at("b"): sheet(0.03, samples=20)}, set()),
        ({at("a"): sheet(0.001), at("b", region="south"): sheet(0.09)}, set()),
        ({at("a"): sheet(0.001), at("b", engine="other"): sheet(0.09)}, set()),
        (
            {at("a"): Sheet(frames=900), at("b"): Sheet(frames=900, filled_frames=20)},
            {("b", "late_frames")},
        ),
    ],
)
def test_only_a_worker_far_worse_than_its_true_peers_is_flagged(sheets, expected):
    assert flagged(outliers.judge(sheets)) == expected


def test_a_flag_clears_and_a_worker_that_is_gone_is_forgotten():
    totals = Totals()
    totals.add({"m": readings({at("a"): sheet(0.001), at("b"): sheet(0.5)})}, 0)
    assert flagged(totals.verdicts) == {("b", "link")}
    totals.add({"m": readings({at("a"): sheet(0.001), at("b"): sheet(0.001)})}, WINDOW_S)
    assert not flagged(totals.verdicts)
    totals.add({"m": readings({at("a"): sheet(0.001)})}, WINDOW_S + FORGET_AFTER_S + 1)
    assert list(totals.sheets) == [at("a")]


def test_media_processes_add_up_and_one_that_is_down_lowers_no_counter():
    totals, one = Totals(), readings({at("a"): sheet(0.001)}, {at("a"): Room(2, 10, 6, 0)})
    totals.add({"m0": one, "m1": one}, 0)
    assert totals.rooms == {at("a"): Room(4, 10, 6, 0)}
    totals.add({"m0": one, "m1": None}, 5)
    assert totals.sheets[at("a")].frames == 600


@pytest.mark.parametrize(("probes", "waited_s"), [(0, 0.078), (1, 0.073), (16, 0)])
def test_a_late_tick_has_waited_only_since_the_workers_loop_last_ran(monkeypatch, probes, waited_s):
    clock, timers = SimpleNamespace(now_s=1.0, thread_time=lambda: 0), []
    clock.monotonic = lambda: clock.now_s
    loop = SimpleNamespace(call_later=lambda *timer: timers.append(timer))
    monkeypatch.setattr(stopwatch, "time", clock)
    monkeypatch.setattr(stopwatch, "asyncio", SimpleNamespace(get_running_loop=lambda: loop))
    watch = stopwatch.Stopwatch(Scheduler({"echo": EchoEngine()}))
    tick = link.Tick([link.InputFrame("live_1", 0, 0, b"")], 1)
    watch.handle("media", tick)
    for _ in range(probes):
        delay_s, run, *args = timers.pop()
        clock.now_s += delay_s
        run(*args)
    clock.now_s = 1.1
    assert watch.handle("media", tick)[0].pace.waited_s == pytest.approx(waited_s)


def test_a_json_line_holds_its_traceback_and_the_session_that_it_names():
    fault = ValueError, ValueError("two\nlines"), None
    record = logging.LogRecord("x", logging.ERROR, "", 0, "Lost %s.", ("live_a-B_1",), fault)
    [line] = map(json.loads, JsonFormatter("media-0").format(record).splitlines())
    assert (line["session_id"], line["level"]) == ("live_a-B_1", "error")
    assert line["exception"] == "ValueError: two\nlines"


def test_a_log_that_nobody_reads_holds_media_up_neither_in_a_call_nor_at_exit():
    program = (
        "import logging; from antiphon.inference.link.logs import start_logging\n"
        "start_logging('media-0', never_wait=True)\n"
        "for _ in range(300): logging.warning('x' * 1000)\n"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()
