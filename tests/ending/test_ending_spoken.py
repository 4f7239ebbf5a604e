"""Endings with the real composed engine, on a supplied clock."""

import pytest

from antiphon.api.delegation import jobs
from antiphon.inference.link.pcm import to_pcm
from load.voices import speak
from tests.api import wire
from tests.long_calls.fleet import VoiceFleet

GOODBYE = "Thank you for calling us today, and have a very good evening."


def said(line):
    return "".join(one["delta"] for one in line.got("session.output_transcript.delta")).strip()


def bid_goodbye(fleet):
    line = fleet.dial(antiphon={"events": True})
    line.send({"type": "antiphon.speech.say", "text": GOODBYE})
    line.send({"type": "antiphon.call.end"})
    fleet.until(lambda: said(line))
    return line


def test_a_goodbye_plays_to_its_end_across_a_handoff(engines):
    line = bid_goodbye(fleet := VoiceFleet(engines))
    fleet.hand_off(line)
    fleet.until(lambda: line.closed)
    assert said(line) == GOODBYE and line.events[-1]["reason"] == "close_requested"
    assert not any(line.frames[-45:]) and any(line.frames[-90:])
    fleet.hang_up()


@pytest.mark.soak
def test_a_caller_who_speaks_up_in_the_goodbye_keeps_the_call(engines):
    line = bid_goodbye(fleet := VoiceFleet(engines))
    line.send(wire.audio(to_pcm(speak("Wait, I have one more question.").samples)))
    fleet.until(lambda: line.got("antiphon.call.kept") or line.closed)
    assert not line.closed
    fleet.hang_up()


@pytest.mark.soak
def test_a_goodbye_that_the_voice_answers_itself_goes_to_the_backend_for_review(engines):
    fleet = VoiceFleet(engines)
    rule = "When the caller says goodbye, say only goodbye."
    line = fleet.dial(instructions=rule, antiphon={"end_call": True})
    line.send(wire.audio(to_pcm(speak("That's everything, thank you. Goodbye.").samples)))
    fleet.until(lambda: line.session.to_api)
    (order,) = line.session.to_api
    assert [one["role"] for one in order.job.talk] == ["user", "assistant"]
    line.step(line.session.take_news, order.number, jobs.Decided({"answers": [{"probability": 1}]}))
    fleet.until(lambda: line.closed, 3)
    fleet.hang_up()


def test_a_silent_call_is_asked_once_aloud_and_then_closed(engines):
    fleet = VoiceFleet(engines)
    line = fleet.dial(antiphon={"check_in_after_s": 1, "check_in_wait_s": 5})
    fleet.until(lambda: line.closed)
    assert said(line) == "Are you still there?" and any(line.frames)
    assert line.errors == ["session_idle"] and line.events[-1]["reason"] == "expired"
    fleet.deliver()
    assert not any(worker.sessions for worker in fleet.workers)
    engines.settle()
