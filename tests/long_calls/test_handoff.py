"""Handoff, drain and failover on a supplied clock, held against a call that had none of them."""

import random

import pytest

from antiphon.api.conversation.handoff import SPARE_TIMEOUT_S
from antiphon.api.media import relay
from antiphon.api.protocol.limits import WORKER_WAIT_S
from antiphon.inference.link import messages as link
from antiphon.inference.link.audio import FRAME_BYTES
from tests.api import wire
from tests.long_calls import witness
from tests.long_calls.fleet import Fleet
from tests.long_calls.script import play, sound_of
from tests.long_calls.witness import WitnessEngine


def fleet_of(workers, capacity=64):
    return Fleet(*({"echo": WitnessEngine(capacity)} for _ in range(workers)))


def undisturbed(frames, seed=0):
    fleet = fleet_of(1)
    line = fleet.dial(antiphon={"events": True})
    for index in range(frames):
        play(line, seed, index)
        fleet.tick()
    return sound_of(line)


@pytest.mark.parametrize("seed", range(5))
def test_no_mix_of_drains_renewals_crashes_and_freezes_changes_a_sample(seed):
    fleet, chance = fleet_of(3), random.Random(seed)
    line, crashes = fleet.dial(antiphon={"events": True}), 0
    for index in range(1500):
        play(line, seed, index)
        worker, roll = chance.choice(fleet.workers), chance.random() if index < 1300 else 0.5
        if not worker.up or (worker.frozen and chance.random() < 0.1):
            worker.start()
        elif roll < 0.03:
            worker.drain(worker.relay.duty == "serving")
        elif roll < 0.04:
            line.step(line.session.crew.renew)
        elif roll < 0.05:
            worker.frozen = True
        elif roll < 0.06 and crashes < 2:
            worker.abort()
            crashes += 1
        fleet.tick()
    assert line.epoch > 10 and line.errors == []
    assert sound_of(line) == undisturbed(1500, seed)


def test_a_drain_moves_a_few_at_a_time_with_no_late_frame():
    fleet = fleet_of(2)
    first, second = fleet.workers
    second.drain()
    lines = [fleet.dial() for _ in range(9)]
    fleet.tick(100)
    assert (first.sessions, second.sessions) == (9, 0)
    second.drain(False)
    first.drain()
    while first.sessions:
        fleet.tick()
        assert sum(line.seats.moving for line in lines) <= relay.MOST_HANDOFFS
    assert second.sessions == 9 and fleet.dial().worker is second
    assert not any(line.session.stream.pacer.late_frames for line in lines)


def test_with_nowhere_to_go_a_drained_worker_keeps_its_calls():
    fleet = fleet_of(2, capacity=1)
    staying, leaving = fleet.dial(), fleet.dial()
    (worker := staying.worker).drain()
    fleet.tick(200)
    assert staying.worker is worker and len(staying.outputs) == 200
    leaving.send({"type": "session.close"})
    fleet.until(lambda: not worker.sessions, 2)


@pytest.mark.parametrize("fault", ["dies", "freezes", "raises", "is never ready"])
def test_the_old_instance_goes_on_if_its_replacement(fault, monkeypatch):
    fleet = fleet_of(2)
    line = fleet.dial(antiphon={"events": True})
    old, new = fleet.workers
    frames = 50 * (SPARE_TIMEOUT_S + 2) if fault == "is never ready" else 300

    def follow(session, entries, played):
        if played and fault == "dies":
            raise witness.Crash
        if played and fault == "raises":
            raise ValueError
        new.frozen |= bool(played) and fault == "freezes"
        return False

    monkeypatch.setattr(witness.WitnessSession, "follow", follow)
    for index in range(frames):
        play(line, 0, index)
        fleet.tick()
        if index == 50:
            old.drain()
    assert line.epoch == 0 < line.session.crew.next_epoch - 1 and line.errors == []
    assert sound_of(line) == undisturbed(frames) and not line.session.stream.pacer.late_frames


def test_a_frozen_worker_is_left_after_400_ms_and_a_busy_one_is_not():
    fleet = fleet_of(2)
    line = fleet.dial()
    old = line.worker
    for _ in range(20):
        old.frozen = True
        fleet.tick(17)
        old.frozen = False
        fleet.tick()
    assert line.epoch == 0
    old.frozen = True
    fleet.tick(23)
    assert line.worker is not old
    old.frozen = False
    fleet.tick(50)
    assert [frame.index for frame in line.outputs] == list(range(20 * 18 + 73))
    assert old.sessions == 0


def test_a_stall_of_media_itself_is_not_held_against_the_worker():
    fleet = fleet_of(2)
    line = fleet.dial()
    fleet.tick(5)
    line.worker.frozen = True
    for _ in range(45):
        line.worker.relay.tick([], fleet.now_s + 0.9)
    assert not line.worker.relay.frozen


def test_frames_of_a_replaced_instance_are_ignored():
    fleet = fleet_of(2)
    line = fleet.dial()
    (old := line.worker).drain()
    fleet.until(lambda: line.worker is not old)
    count = len(line.outputs)
    stale = link.OutputFrame(line.session.id, 0, count, bytes(FRAME_BYTES), [])
    for worker in fleet.workers:
        worker.relay.receive(link.Output([stale]))
    assert len(line.outputs) == count


@pytest.mark.parametrize("comes_back", [True, False])
def test_with_no_spare_a_call_says_that_it_waits_and_then_recovers_or_closes(comes_back):
    fleet = fleet_of(1)
    line = fleet.dial()
    fleet.tick(50)
    fleet.workers[0].abort()
    fleet.tick(500)
    assert [event["code"] for event in line.got("info")] == ["worker_waiting"]
    assert len(line.frames) >= 548 and line.session.usage_s == 1
    if comes_back:
        fleet.workers[0].start()
        fleet.tick(50)
        assert line.got("info")[-1]["code"] == "worker_recovered"
        assert [frame.index for frame in line.outputs] == list(range(600))
    else:
        fleet.tick(50 * WORKER_WAIT_S)
        assert line.errors == ["worker_lost"] and len(line.got("session.closed")) == 1


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("culprit", range(3))
def test_only_the_session_that_crashes_a_worker_alone_is_closed(workers, culprit):
    fleet = fleet_of(workers)
    lines = [fleet.dial() for _ in range(3 * workers)]
    fleet.tick(10)
    lines[culprit].send(wire.audio(witness.POISON * (FRAME_BYTES // 4)))
    for index in range(1000):
        for worker in fleet.workers:
            if not worker.up and index % 50 == 0:
                worker.start()
        fleet.tick()
    assert [line.closed for line in lines] == [line is lines[culprit] for line in lines]
    assert lines[culprit].errors == ["worker_lost"]
    assert sum(worker.sessions for worker in fleet.workers) == len(lines) - 1
    assert 3 <= sum(worker.crashes for worker in fleet.workers) <= 4


def test_a_change_of_voice_is_a_handoff_that_needs_no_free_slot():
    engine, voices = WitnessEngine(), []
    engine.offer = link.ModelOffer(1, {"ada": "feminine", "bo": "masculine"})
    opened = engine.open
    engine.open = lambda setup, entries: voices.append(setup.voice) or opened(setup, entries)
    fleet = Fleet({"echo": engine})
    line = fleet.dial(antiphon={"events": True})
    for voice in "nobody", "cedar", "ada":
        line.send({"type": "antiphon.voice.change", "voice": voice, "event_id": voice})
    assert line.errors == ["forbidden", "event_not_allowed"]
    fleet.tick(5)
    (changed,) = line.got("antiphon.voice.changed")
    assert changed["voice"] == changed["client_event_id"] == "cedar"
    fleet.workers[0].abort()
    fleet.workers[0].start()
    fleet.tick(10)
    assert voices == ["ada", "bo", "bo"]
