"""Dictation and hints with the real composed engine, on a supplied clock."""

import pytest

from antiphon.inference.link.entries import Policy, Prefer, Preferences, Seed
from load.voices import speak

NUMBER = "seven eight three, <1400> nine eight three, <900> one six two five."


@pytest.fixture
def dial(dial_composed):
    def open_call(question="How can I help?", **preferences):
        return dial_composed([Policy("every"), Seed("assistant", question)], **preferences)

    return open_call


def test_a_number_that_was_asked_for_reaches_the_backend_whole_and_in_its_usual_form(dial):
    call = dial("To cancel the booking, what is your phone number?")
    task = call.hand_over(speak(NUMBER))
    assert call.tasks("final") == [task] and not call.sounds()
    assert task.text.rstrip(".") == call.heard().rstrip(".") == "783-983-1625"


@pytest.mark.soak
def test_dictation_can_be_switched_off_in_mid_call(dial):
    call = dial("What is your phone number?")
    call.direct(Prefer(Preferences(dictation="off")))
    call.say(speak("It is seven eight three. <2000> Nine."))
    assert call.tasks("final")


def test_a_hint_given_in_mid_call_is_heard_and_a_special_token_in_one_is_only_text(dial, engines):
    call = dial()
    call.direct(Prefer(Preferences(hints=("atorvastatin", "<|endoftext|>", "Poughkeepsie"))))
    assert "atorvastatin" in call.hand_over(speak("I need a refill of atorvastatin.")).text
    assert len(engines.parts.whisper.encode("<|endoftext|>")) > 3
