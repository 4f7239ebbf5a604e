"""Where media puts calls under pins, ramps and switches."""

import pytest

from antiphon.api.fleet.rollout.orders import Plan, Share, falls_in
from antiphon.inference.link.messages import ReplyTiming
from tests.long_calls.resume_rig import RESUME, Scripted
from tests.long_calls.witness import WitnessEngine
from tests.rollout.rig import Site, Worker

PINNED = {"echo": Plan("v1")}


def ramp(percent):
    return {"echo": Plan("v1", ramp=Share("rollout_1", "v2", percent))}


def two_of_each(**orders):
    names = {"a": "v1", "b": "v1", "c": "v2", "d": "v2"}
    return Site(*(Worker(name, version) for name, version in names.items()), **orders)


def dial(site, count):
    lines = [site.dial() for _ in range(count)]
    site.run(0.2)
    return lines


def versions(lines):
    return [line.version for line in lines]


def test_without_a_pin_every_version_serves_and_with_one_the_others_stand_by():
    assert set(versions(dial(two_of_each(), 4))) == {"v1", "v2"}
    site = two_of_each(plans=PINNED)
    assert set(versions(dial(site, 4))) == {"v1"}
    for worker in site.workers[:2]:
        worker.abort()
    site.run(0.5)
    assert set(versions([*site.lines, site.dial()])) == {"v2"}


def test_a_session_keeps_its_version_through_stages_handoff_and_failover():
    site = two_of_each(plans=ramp(50))
    lines = dial(site, 12)
    drawn = ["v2" if falls_in(50, "rollout_1", line.session.id) else "v1" for line in lines]
    assert versions(lines) == drawn and set(drawn) == {"v1", "v2"}
    site.order(plans=ramp(100))
    for worker in site.workers[::2]:
        worker.drain()
    site.run(1)
    assert versions(lines) == drawn and not any(one.sessions for one in site.workers[::2])
    site.order(plans={"echo": Plan("v2")})
    for first, second in site.workers[:2], site.workers[2:]:
        first.drain(False)
        second.abort()
    site.run(1)
    assert versions(lines) == drawn
    assert site.dial().version == "v2"


@pytest.mark.parametrize(
    ("before", "after", "version"),
    [
        (ramp(0.001), ramp(100), "v1"),
        (ramp(100), ramp(0.001), "v2"),
        (ramp(100), {"echo": Plan("v1", withdrawn="v2")}, "v1"),
    ],
)
def test_a_session_resumes_elsewhere_on_its_version_unless_that_was_withdrawn(
    before, after, version
):
    site, other = two_of_each(plans=before), two_of_each(plans=after)
    line = site.dial(antiphon=RESUME)
    site.run(1)
    line.resume_on(other)
    other.run(0.1)
    assert line.version == version


def test_a_full_candidate_spills_to_the_baseline_but_never_the_other_way():
    def site_at(percent):
        workers = (Worker(name, name, WitnessEngine(1)) for name in ("v1", "v2"))
        return Site(*workers, plans=ramp(percent))

    assert versions(dial(site_at(100), 2)) == ["v2", "v1"]
    first, second = dial(site_at(0.001), 2)
    assert first.version == "v1" and "slot is in use" in second.errors[0]


def test_a_rollback_moves_the_candidates_calls_without_changing_a_sample():
    heard = []
    for plans in ramp(100), {"echo": Plan("v1", withdrawn="v2")}:
        site = two_of_each(plans=ramp(100))
        lines = dial(site, 10)
        site.order(plans=plans)
        site.run(1)
        heard.append([line.client.frames for line in lines])
    assert set(versions(lines)) == {"v1"} and heard[0] == heard[1]


def test_withdrawn_calls_with_nowhere_to_go_stay_where_they_are():
    site = Site(Worker("c", "v2"), Worker("d", "v2"), plans={"echo": Plan("v1", withdrawn="v2")})
    line = site.dial()
    site.run(3)
    assert line.session.crew.lead.epoch == 0


def test_a_candidate_gets_no_new_call_while_nobody_could_roll_it_back():
    site = two_of_each(plans=ramp(100))
    early, site.current = site.dial(), False
    site.run(6)
    assert versions([early, site.dial()]) == ["v2", "v1"]


def test_each_version_answers_for_its_own_late_frames_errors_and_replies():
    old, new = Worker("a", "v1", Scripted()), Worker("c", "v2", Scripted())
    site = Site(old, new, plans=PINNED)
    site.dial()
    site.order(plans=ramp(100))
    line = site.dial()
    site.run(0.4)
    old.engine.notes, new.engine.notes = (
        [ReplyTiming({"a": 300})],
        [ReplyTiming({"a": 1, "b": 899})],
    )
    site.run(0.1)
    new.frozen = True
    site.run(0.2)
    new.frozen = False
    site.run(0.5)
    baseline, candidate = site.evidence.baseline, site.evidence.candidate
    assert (baseline.replies_ms, candidate.replies_ms) == ({300: 1}, {900: 1})
    assert (baseline.sessions, baseline.late_frames) == (1, 0)
    assert candidate.late_frames == line.session.stream.pacer.late_frames > 0
    assert 50 <= candidate.frames <= 60 and candidate.errors == 0
    new.frozen = True
    site.run(1.2)
    assert (line.version, baseline.errors, candidate.errors) == ("v1", 0, 1)
    old.abort()
    site.run(0.4)
    assert (baseline.errors, candidate.errors) == (2, 1)


@pytest.mark.parametrize("switch", [("worker", "a"), ("region", "south"), ("engine", "echo@v1")])
def test_a_switch_empties_its_workers_without_changing_a_sample(switch):
    heard = []
    for off in [], [switch]:
        sick, well = Worker("a", "v1", region="south"), Worker("b", "v2")
        site = Site(sick, well)
        lines = dial(site, 20)
        site.order(off=frozenset(off))
        site.run(0.5)
        heard.append([line.client.frames for line in lines])
    assert (site.dial().worker, sick.sessions) == (well, 0) and heard[0] == heard[1]
    site.order()
    assert site.dial().worker is sick


def test_a_call_leaves_a_switched_off_worker_even_with_nowhere_to_go():
    site = Site(only := Worker("a", "v1"))
    (line,) = dial(site, 1)
    site.order(off=frozenset([("worker", "a")]))
    site.run(0.8)
    assert not only.sessions and not line.closed
    assert site.dial().errors == ["The operator has switched 'echo' off."]
    site.order()
    site.run(0.3)
    assert line.worker is only and not line.errors


def test_switching_an_engine_off_ends_its_calls_and_says_why():
    site = two_of_each()
    (line,) = dial(site, 1)
    site.order(off=frozenset([("engine", "echo")]))
    site.deliver()
    assert line.closed and not any(worker.sessions for worker in site.workers)
    assert line.errors == site.dial().errors == ["The operator has switched 'echo' off."]


def test_a_worker_that_is_always_behind_shows_in_reply_time():
    site = Site(Worker("a", "v1"), far := Worker("c", "v2", Scripted()), plans=ramp(100))
    dial(site, 1)
    held, send = [], far.send

    def delay(message):
        held.append(message)
        if len(held) > 10:
            send(held.pop(0))

    far.send = delay
    site.run(1)
    far.engine.notes = [ReplyTiming({"a": 300})]
    site.run(1)
    assert site.evidence.candidate.replies_ms == {500: 1}


def test_readiness_counts_no_worker_that_stands_by_or_is_switched_off():
    def closed():
        return [name for name, report in site.helm.reports().items() if report.closed]

    site = two_of_each(plans=PINNED, off=frozenset([("worker", "a")]))
    assert closed() == ["a", "c", "d"]
    site.workers[1].drain()
    assert closed() == ["a"]
    site.order(plans=ramp(10))
    assert closed() == []
