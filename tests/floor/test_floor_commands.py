"""Settings, holds and typed turns, from the client to the engine. No model runs here."""

import pytest
from msgspec.structs import replace

from antiphon.api.protocol.browsers import check_browser
from antiphon.api.protocol.client_events import SessionUpdate
from antiphon.api.protocol.config import Extensions, SessionConfig
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.forks import bequeathed
from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import (
    Hold,
    Prefer,
    Preferences,
    Typed,
    Unspoken,
    Voiceprint,
    Word,
)
from load.conversation.background import false_moves
from load.signals import Span
from tests.api import wire
from tests.long_calls.fleet import Fleet
from tests.long_calls.resume_rig import RESUME, Scripted, Site

HOLD, RELEASE = (
    {"type": f"antiphon.floor.{name}", "event_id": name} for name in ("hold", "release")
)
LOUD = b"\0\x20\0\xe0" * (FRAME_BYTES // 4)


def update(**settings):
    return {"type": "session.update", "session": {"antiphon": settings}}


def typed(text):
    return {"type": "antiphon.turn.create", "text": text}


class Patient(Scripted):
    def __init__(self):
        super().__init__()
        self.offer = replace(self.offer, preferences=frozenset({"patience_ms", "turn_taking"}))
        self.preferences = []

    def open(self, setup, entries):
        self.preferences.append(setup.preferences)
        return super().open(setup, entries)


def dial(**settings):
    engine = Scripted()
    fleet = Fleet({"echo": engine}, {"echo": engine})
    return fleet, fleet.dial(antiphon={"events": True} | settings), engine


def directions(site, kind):
    return [one.direction for one in site.sent_to_worker if isinstance(one.direction, kind)]


def test_a_setting_is_changed_alone_and_outlasts_a_crash_and_a_fork():
    site = Site(engine := Patient(), antiphon=RESUME | {"turn_taking": "push_to_talk"})
    (updated,) = (e for e in site.send(update(patience_ms=900)) if e["type"] == "session.updated")
    changed = Preferences(turn_taking="push_to_talk", patience_ms=900)
    assert updated["session"]["antiphon"]["events"]
    assert directions(site, Prefer) == [Prefer(changed)]
    site.tick(60)
    site.crash()
    site.resume()
    site.tick(5)
    assert engine.preferences == [Preferences(turn_taking="push_to_talk"), changed]
    assert bequeathed(site.session.config)["antiphon"]["patience_ms"] == 900


def test_an_engine_refuses_by_name_what_it_cannot_do():
    _, line, _ = dial(interruptibility="none")
    assert not line.got("session.started")
    _, running, _ = dial(interruptibility="medium")
    running.send(update(interruptibility="none"))
    for one in line, running:
        (error,) = (event["error"] for event in one.got("error"))
        assert error["code"] == "unsupported_feature" and "'echo'" in error["message"]
        assert error["param"] == "session.antiphon.interruptibility"
    assert running.session.config.antiphon.interruptibility == "medium"


def test_a_browser_cannot_change_what_its_secret_fixes():
    config = SessionConfig(model="echo", antiphon=Extensions(patience_ms=500))
    check_browser(SessionUpdate.model_validate(update(patience_ms=500)), config, by_secret=True)
    with pytest.raises(ProtocolError, match="client secret"):
        check_browser(SessionUpdate.model_validate(update(patience_ms=0)), config, by_secret=True)


@pytest.mark.parametrize(
    ("settings", "event", "code"),
    [
        ({"events": False}, HOLD, "event_not_allowed"),
        ({"events": False}, typed("Hello"), "event_not_allowed"),
        ({}, typed(" \n"), "invalid_value"),
        ({}, typed("a" * 2001), "invalid_value"),
        ({}, update(patience_ms=-1), "invalid_value"),
        ({}, update(max_hold_s=0), "invalid_value"),
        ({}, update(events=False), "immutable_field_update"),
    ],
)
def test_bad_input_is_refused(settings, event, code):
    _, line, _ = dial(**settings)
    line.send(event)
    assert line.errors == [code]


def test_a_release_waits_for_the_audio_that_came_before_it():
    fleet, line, _ = dial()
    for event in HOLD, wire.audio(LOUD * 50), RELEASE:
        line.send(event)
    fleet.tick(49)
    assert line.got("antiphon.floor.held") and not line.got("antiphon.floor.released")
    fleet.tick(3)
    (released,) = line.got("antiphon.floor.released")
    assert (released["reason"], released["client_event_id"]) == ("released", "release")


def test_a_hold_outlasts_a_handoff_and_ends_by_itself_unless_it_is_renewed():
    fleet, line, engine = dial(max_hold_s=2)
    line.send(HOLD)
    fleet.tick(50)
    line.send(HOLD)
    fleet.hand_off(line)
    assert Hold(True) in engine.openings[-1]
    fleet.tick(80)
    assert not line.got("antiphon.floor.released")
    fleet.tick(30)
    assert [one["reason"] for one in line.got("antiphon.floor.released")] == ["timeout"]
    line.send(wire.audio(LOUD * 5))
    fleet.until(lambda: LOUD in line.frames, 1)


def test_a_hold_and_the_callers_voice_outlast_a_crash():
    site = Site(antiphon=RESUME | {"max_hold_s": 3})
    site.send(HOLD)
    site.tick(60, notes=[voiceprint := Voiceprint(-20.0, 80.0, (1.0, -1.0))])
    site.crash()
    site.resume()
    site.tick(160)
    assert voiceprint in site.engine.openings[-1]
    assert directions(site, Hold) == [Hold(True), Hold(True), Hold(False)]


@pytest.mark.parametrize("event", [HOLD, typed("Hello")])
def test_either_wakes_a_session_on_standby(event):
    site = Site(wake_policy={"type": "speech"})
    site.tick(5)
    site.send(event)
    site.tick(5)
    assert site.slots == 1 and len(directions(site, Hold | Typed)) == 1


def test_the_client_hears_of_time_that_the_caller_asked_for():
    site = Site()
    site.tick(10, notes=[Unspoken(silent_until_ms=1000)])
    assert [one["until_ms"] for one in site.events("antiphon.floor.waiting")] == [1000]
    assert site.session.delegator.desk.floor_held
    site.tick(45)
    assert not site.session.delegator.desk.floor_held


def test_a_typed_turn_stays_text_and_is_remembered_once():
    fleet, line, engine = dial()
    line.send(typed(text := "<b>Où</b> est\tma commande? 🙂"))
    fleet.tick(3)
    heard = "".join(one["delta"] for one in line.got("session.input_transcript.delta"))
    assert line.got("antiphon.turn.created") and heard == " ".join(text.split())
    fleet.hand_off(line)
    words = [one for one in engine.openings[-1] if isinstance(one, Word | Typed)]
    assert [one.text for one in words] == 2 * text.split()


def test_a_flood_of_typing_is_refused():
    fleet, line, _ = dial()
    for _ in range(2):
        line.send(typed("a" * 1500))
        line.send(typed("b" * 1500))
        fleet.tick(50)
    assert line.errors == ["context_limit_exceeded"] * 2


def test_the_benchmark_counts_further_replies_and_broken_answers():
    turns, own = [Span(0, 2000), Span(9000, 11_000)], [Span(2300, 4000), Span(11_300, 12_000)]
    assert false_moves(turns, own, ["Paris.", "Seven."]) == 0
    assert false_moves(turns, [own[0], Span(6000, 7000), own[1]], ["Paris.", "There are"]) == 2
