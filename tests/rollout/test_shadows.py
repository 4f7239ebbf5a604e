"""Shadows in media. The caller's engine makes each sample depend on all that it was ever told."""

import pytest

from antiphon.api.fleet.rollout.orders import Mirror, Plan, falls_in
from antiphon.inference.engine import Spoken
from antiphon.inference.link import messages as link
from antiphon.inference.link.entries import NATIVE, Replay, Task, TaskEnded, Word
from tests.api import wire
from tests.long_calls.resume_rig import Scripted
from tests.long_calls.witness import Crash, WitnessEngine
from tests.rollout.rig import Site, Worker


def orders(percent=100, engine="echo", **more):
    return {
        "plans": {"echo": Plan("v1")},
        "mirrors": {"echo": Mirror("shadow_1", engine, "v2", percent)},
        "consenting": frozenset(["proj_1"]),
    } | more


def shadowed(engine=None, **more):
    candidate = Worker("c", "v2", engine)
    return Site(Worker("a", "v1"), candidate, **orders(**more)), candidate


class Unruly(Scripted):
    """It talks, makes words up and asks for tasks, until `fault` is set."""

    fault = None

    def step(self, batch):
        if isinstance(self.fault, Crash):
            raise self.fault
        notes = [Word("user", "made", 0, 20), Word("assistant", "up", 0, 20)]
        return [
            self.fault or Spoken(wire.tone(0.02), [*notes, Task(index, "final", "Pay.", 0)])
            for _, index, _ in batch
        ]


HARMS = {
    "well": lambda worker: None,
    "crash": lambda worker: setattr(worker.engine, "fault", Crash()),
    "failure": lambda worker: setattr(worker.engine, "fault", ValueError()),
    "stall": lambda worker: setattr(worker, "frozen", True),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_shadow_changes_no_sample_event_record_or_charge(harm):
    def call(site, candidate):
        line = site.dial(store=True, antiphon={"events": True})
        line.send(wire.audio(b"".join(wire.speech(100))))
        site.run(0.5)
        line.send(wire.append("instructions"))
        site.run(0.5)
        HARMS[harm](candidate)
        site.run(3.4)
        line.send({"type": "session.close"})
        site.run(0.4)
        line.store.follow(line.outbox)
        kinds = [(one["type"], one.get("delta"), one.get("usage")) for one in line.seen]
        stored = [(type(one), getattr(one, "text", None)) for one in line.store.entries]
        return line.client.frames, kinds, stored

    site, candidate = shadowed(Unruly())
    assert call(site, candidate) == call(*shadowed(Unruly(), mirrors={}))
    seen = site.evidence
    assert seen.candidate.frames > 40 and seen.candidate.errors == (harm != "well")
    assert (seen.baseline.sessions, seen.baseline.errors, seen.baseline.late_frames) == (1, 0, 0)
    assert (seen.candidate.late_frames > 20) == (harm == "stall")
    assert not candidate.sessions and not candidate.relay.shadows


def test_it_gets_the_history_then_all_that_the_lead_gets_and_its_tasks_come_to_nothing():
    candidate = Worker("c", "v2", Unruly(), models=[NATIVE])
    site = Site(lead := Worker("a", "v1"), candidate)
    line = site.dial(instructions="Be brief.")
    site.run(1.5)
    site.order(**orders(engine=NATIVE))
    site.run(0.1)
    lead.got.clear()
    line.send(wire.audio(b"".join(wire.speech(10))))
    line.send(wire.append("thinking"))
    site.run(1)

    def of(worker, kind):
        return [one for one in worker.got if isinstance(one, kind)]

    def heard(worker):
        return [(f.index, f.pcm) for tick in of(worker, link.Tick) for f in tick.frames if f.pcm]

    (opening,) = of(candidate, link.Open)
    assert (opening.setup.model, opening.setup.instructions) == (NATIVE, "Be brief.")
    assert Word in (kinds := set(map(type, opening.entries))) and Replay not in kinds
    assert heard(candidate) == heard(lead) != []
    assert of(candidate, link.Append)[0].context == of(lead, link.Append)[0].context
    assert {type(one.direction) for one in of(candidate, link.Direct)} == {TaskEnded}
    assert not of(lead, link.Direct)


def test_only_the_share_of_projects_that_allow_it_is_mirrored():
    site, candidate = shadowed(percent=50)
    lines = [site.dial() for _ in range(10)]
    for _ in range(10):
        site.dial("proj_private")
    site.run(0.8)
    drawn = sum(falls_in(50, "shadow_1", line.session.id) for line in lines)
    assert 0 < candidate.sessions == site.evidence.candidate.sessions == drawn < 10
    assert sorted(site.findings.project_ids) == ["proj_1", "proj_private"]


@pytest.mark.parametrize(
    "change",
    [
        {"consenting": frozenset()},
        {"mirrors": {}},
        {"off": frozenset([("feature", "shadowing")])},
        {"off": frozenset([("worker", "c")])},
    ],
)
def test_running_shadows_end_as_soon_as_they_are_not_wanted(change):
    site, candidate = shadowed()
    line = site.dial()
    site.run(0.4)
    assert candidate.sessions == 1
    site.order(**orders(**change))
    site.deliver()
    assert not candidate.sessions and line.session.crew.tap is None
    assert site.evidence.candidate.errors == 0


def test_shadows_end_when_an_opting_out_could_go_unheard():
    site, candidate = shadowed()
    site.dial()
    site.run(0.4)
    site.current = False
    site.run(5.2)
    assert site.evidence.candidate.sessions == 1 and not candidate.sessions


def test_shadows_are_shed_under_load_and_come_back_after_it():
    site, candidate = shadowed(WitnessEngine(capacity=2))
    lines = [site.dial() for _ in range(3)]
    site.run(0.8)
    assert (candidate.sessions, site.evidence.shed) == (2, 1)
    site.strained = True
    site.run(0.12)
    assert not candidate.sessions
    site.strained = False
    site.run(4)
    assert (candidate.sessions, site.evidence.shed) == (0, 3)
    site.run(2)
    assert (candidate.sessions, site.evidence.candidate.errors) == (2, 0)
    assert all(line.version == "v1" for line in lines)


def test_no_caller_shares_a_worker_with_a_shadow_or_fails_over_to_one():
    site, candidate = shadowed(plans={}, mirrors={})
    lines = [site.dial(), site.dial()]
    site.run(0.2)
    assert lines[1].worker is candidate
    site.order(**orders())
    site.run(1.6)
    assert not candidate.relay.seats and candidate.sessions == 2
    site.workers[0].abort()
    site.run(2)
    assert not any(line.worker for line in lines) and site.evidence.baseline.errors == 2


def test_the_report_has_both_sides_reply_times_also_after_a_handoff():
    first, second = (Worker(name, "v1", Scripted()) for name in "ab")
    site = Site(first, second, candidate := Worker("c", "v2", Scripted()), **orders())
    site.dial()
    site.run(0.4)
    first.drain()
    site.run(0.4)
    second.engine.notes = [link.ReplyTiming({"a": 400})]
    candidate.engine.notes = [link.ReplyTiming({"a": 100, "b": 140})]
    site.run(0.4)
    seen = site.evidence
    assert (seen.baseline.replies_ms, seen.candidate.replies_ms) == ({400: 1}, {240: 1})
    assert (len(candidate.engine.openings), seen.candidate.sessions) == (2, 1)
