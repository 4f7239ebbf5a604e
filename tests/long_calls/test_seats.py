"""Where and when a session is given its next instance, when several things go wrong at once."""

from types import SimpleNamespace

import pytest

from antiphon.api.conversation.handoff import BURST_FRAMES, SPARE_TIMEOUT_S
from antiphon.api.fleet.placement import has_room
from antiphon.api.media.relay import MOST_HANDOFFS
from antiphon.api.media.seats import MOST_ARRIVING
from antiphon.inference.echo import EchoEngine, EchoSession
from antiphon.inference.link.entries import Context
from tests.api import wire
from tests.long_calls.fleet import Fleet
from tests.long_calls.test_handoff import fleet_of
from tests.long_calls.witness import REPLAY_FRAMES, Crash, WitnessSession

CHANGE = {"type": "antiphon.voice.change", "voice": "cedar"}


@pytest.fixture
def spares(monkeypatch):
    """The spare of a call that is given this note is never ready, or raises `spares.fault`."""

    class Spares:
        note, fault = wire.append("thinking", "Awkward."), None

    follow = WitnessSession.follow

    def follow_awkwardly(session, entries, frames):
        if Context("thinking", "Awkward.") in entries:
            session.awkward = True
        if (awkward := hasattr(session, "awkward")) and frames and Spares.fault:
            raise Spares.fault
        return follow(session, entries, frames) and not awkward

    monkeypatch.setattr(WitnessSession, "follow", follow_awkwardly)
    return Spares


def dial_on(fleet, worker, count, note=None):
    others = [other for other in fleet.workers if other is not worker]
    for other in others:
        other.drain()
    lines = [fleet.dial(antiphon={"events": True}) for _ in range(count)]
    for other in others:
        other.drain(False)
    for line in lines if note else []:
        line.send(note)
    fleet.tick(5)
    return lines


def test_a_handoff_that_was_put_off_does_not_delay_a_failover(spares):
    fleet, spares.fault = fleet_of(2), ValueError
    (line,) = dial_on(fleet, old := fleet.workers[0], 1, spares.note)
    old.drain()
    fleet.tick(5)
    old.frozen, spares.fault = True, None
    fleet.until(lambda: line.worker is fleet.workers[1], 0.6)


def test_slow_handoffs_on_a_worker_do_not_keep_a_dead_ones_calls_out(spares):
    fleet = fleet_of(2)
    slow = dial_on(fleet, fleet.workers[1], MOST_ARRIVING, spares.note)
    (line,) = dial_on(fleet, fleet.workers[0], 1)
    for one in slow:
        one.send(CHANGE)
    fleet.workers[0].abort()
    fleet.until(lambda: line.worker, 0.1)


@pytest.mark.parametrize("fault", ["dies", "freezes"])
def test_a_lost_workers_calls_arrive_a_few_at_a_time(fault):
    fleet = fleet_of(2)
    old, new = fleet.workers
    lines, run, arriving = dial_on(fleet, old, 3 * MOST_ARRIVING), new.run, []
    new.run = lambda: (arriving.append(sum(line.seats.moving for line in lines)), run())
    old.frozen = True
    if fault == "dies":
        old.abort()
    fleet.until(lambda: all(line.worker is new for line in lines), 1)
    assert max(arriving) == MOST_ARRIVING


def test_a_call_does_not_wait_on_a_frozen_worker_for_its_next_instance():
    fleet = fleet_of(3)
    (line,) = dial_on(fleet, fleet.workers[0], 1)
    fleet.workers[1].frozen = True
    fleet.workers[0].abort()
    fleet.until(lambda: line.worker is fleet.workers[2], 0.6)


def test_calls_that_are_slow_to_move_do_not_hold_up_a_drain_for_good(spares):
    fleet = fleet_of(2)
    dial_on(fleet, old := fleet.workers[0], MOST_HANDOFFS, spares.note)
    (line,) = dial_on(fleet, old, 1)
    old.drain()
    fleet.tick()
    fleet.now_s += SPARE_TIMEOUT_S
    fleet.until(lambda: line.worker is not old, 1)


def test_a_spare_that_crashes_workers_takes_no_other_call_down(spares):
    fleet, spares.fault = fleet_of(2), Crash
    old, new = fleet.workers
    lines = dial_on(fleet, old, 1, spares.note) + dial_on(fleet, new, 1)
    old.drain()
    for second in range(120):
        fleet.now_s += 1
        fleet.tick(3)
        if not new.up and second % 2:
            new.start()
    assert [line.errors for line in lines] == [[], []] and new.crashes <= 3


def test_a_draining_worker_renews_a_call_that_has_nowhere_to_go():
    fleet = fleet_of(2, capacity=1)
    line, _ = fleet.dial(antiphon={"events": True}), fleet.dial()
    line.worker.drain()
    line.send(CHANGE)
    fleet.until(lambda: line.got("antiphon.voice.changed"), 2)


def test_a_change_of_voice_is_done_once_the_call_falls_asleep(monkeypatch):
    monkeypatch.setattr(EchoSession, "follow", lambda *_: False)
    fleet = Fleet({"echo": EchoEngine()})
    line = fleet.dial(antiphon={"events": True}, wake_policy={"type": "speech"}, idle_timeout_s=1)
    line.send({"type": "antiphon.speech.say", "text": "Hello."})
    fleet.until(lambda: line.outputs)
    line.send(CHANGE)
    fleet.until(lambda: line.got("session.paused"))
    assert len(line.got("antiphon.voice.changed")) == 1


def test_a_slow_spare_does_not_make_media_keep_more_and_more_frames(spares):
    fleet = fleet_of(1)
    (line,) = dial_on(fleet, fleet.workers[0], 1, spares.note)
    line.send(CHANGE)
    fleet.tick(300)
    assert line.seats.moving and len(line.session.crew._played) <= REPLAY_FRAMES + BURST_FRAMES


def test_a_worker_that_is_draining_too_is_no_room_for_a_drain():
    fleet = fleet_of(2)
    for worker in fleet.workers:
        worker.drain()
    workers = {worker.relay.worker_id: worker.relay.report() for worker in fleet.workers}
    report = SimpleNamespace(accepting=True, strain=None, workers=workers)
    assert has_room([report], "echo") and not has_room([report], "echo", "worker-0")
