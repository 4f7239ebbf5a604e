"""What a session writes in its journal, and when its client hears of it."""

from antiphon.api.conversation import tape
from antiphon.api.conversation.journal import Activity, Latency, Message
from antiphon.api.conversation.scribe import STORING_MS
from antiphon.inference.link.entries import Word
from antiphon.inference.link.messages import ReplyTiming
from tests.api import wire
from tests.api.delegation.bench import Bench
from tests.api.rig import running
from tests.records.helpers import EVENTS

QUESTION = [Word("assistant", "Anything", 0, 10), Word("assistant", "else?", 10, 20)]


def entries(rig, kind):
    return [one for one in rig.session.journal.entries if isinstance(one, kind)]


def own(events):
    prefix = "antiphon.transcript."
    return [one["type"].removeprefix(prefix) for one in events if one["type"].startswith(prefix)]


def until_final(**session):
    rig = running(**session)
    events = rig.tick(notes=QUESTION)
    while not entries(rig, Message):
        events += rig.tick()
    return rig, events


def test_a_final_message_is_announced_once_when_it_is_stored():
    rig, events = until_final(antiphon=EVENTS)
    assert own(events + rig.tick(10)) == ["speculative"]
    rig.session.journal.acknowledge(len(rig.session.journal.entries))
    final, emptied = rig.tick()
    assert final["message"]["text"] == "Anything else?" and emptied["messages"] == []
    assert own(rig.tick(100) + rig.send({"type": "session.close"})) == []


def test_while_nothing_is_stored_it_is_announced_later_and_stays_on_offer():
    rig, _ = until_final(antiphon=EVENTS)
    assert own(rig.tick(STORING_MS // 20)) == ["final", "speculative"]
    assert entries(rig, Message)[0] in rig.session.journal.unstored(64).entries


def test_closing_makes_all_final_before_the_last_event():
    rig = running(antiphon=EVENTS)
    rig.tick(notes=QUESTION)
    events = rig.send({"type": "session.close"})
    assert own(events) == ["final"] and events[-1]["type"] == "session.closed"


def test_a_client_that_has_not_opted_in_gets_none_of_it():
    rig, events = until_final()
    assert own(events + rig.tick(100) + rig.send({"type": "session.close"})) == []


def test_a_word_whose_frame_was_never_sent_is_in_no_message():
    rig = running()
    rig.tick(notes=QUESTION[:1])
    rig.send(wire.fixture(wire.tone(0.1)))
    rig.tick(notes=QUESTION[1:])
    rig.send({"type": "session.close"})
    assert [one.text for one in entries(rig, Message)] == ["Anything"]


def test_delegations_and_reply_times_are_noted_without_the_opt_in():
    bench = Bench()
    name = bench.ask("Where is my order")
    bench.send(wire.append("commentary") | {"delegation_id": name})
    for wait_ms in 300, 900, 400:
        bench.note(ReplyTiming({"turn_end": wait_ms, "synthesis": 100}))
    noted = [one.fields for one in entries(bench, Activity) if one.id == name]
    assert [one.get("status") or one["text"] for one in noted] == [
        "running",
        "Where is my order",
        "completed",
    ]
    figures = {"replies": 3, "reply_p50_ms": 500, "reply_p95_ms": 1000, "late_frames": 0}
    assert entries(bench, Latency)[-1].figures == figures


def test_audio_that_nobody_collects_is_bounded_and_costs_the_longest_recording(monkeypatch):
    monkeypatch.setattr(tape, "MAX_HELD_FRAMES", 100)
    tapes, old, new = tape.Tapes(), running(store=True), running(store=True)
    for rig, frames in (old, 80), (new, 30):
        rig.session.stream.tape.session_id = f"live_{frames}"
        tapes.add(rig.session.stream.tape)
        rig.tick(frames)
    tapes.keep_within_bound()
    [event] = old.send(wire.audio(b"".join(wire.speech(5))))
    assert event["error"]["code"] == "session_storage_failed" and not new.tick()
    old.tick(50)
    assert wire.sounding(old.frames) == wire.speech(5)
    assert [(one.failed, len(one.caller)) for one in tapes.takes()] == [(True, 0), (False, 31)]
