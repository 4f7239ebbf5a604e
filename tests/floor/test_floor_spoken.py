"""Control of the floor with the real composed engine, on a supplied clock."""

import pytest

from antiphon.inference.link.entries import (
    Hold,
    Prefer,
    Preferences,
    Say,
    StopSpeech,
    Typed,
    Unspoken,
    Voiceprint,
)
from load.conversation.background import quieter
from load.voices import speak

QUESTION, OTHER = "What is the capital of France?", "How many days are there in a week?"
NOTICE = "This call is recorded, and you are speaking with an automated assistant."


def test_with_push_to_talk_only_held_speech_is_a_turn(dial_composed):
    call = dial_composed(turn_taking="push_to_talk", patience_ms=10_000)
    call.say(speak(OTHER))
    call.wait(1000)
    call.direct(Hold(True))
    call.say(speak(QUESTION))
    call.wait(1500)
    assert not call.sounds()
    call.direct(Hold(False))
    call.until(call.sounds, 3000)
    assert "france" in call.heard().lower() and "week" not in call.heard()


def test_a_firm_text_is_said_whole_and_words_over_it_are_answered_afterwards(dial_composed):
    call = dial_composed()
    call.direct(Say(1, NOTICE, firm=True))
    call.await_sound()
    call.direct(StopSpeech(), Hold(True), Hold(False))
    call.say(speak(QUESTION))
    call.until(call.outcomes)
    assert call.outcomes() == {1: "spoken"} and call.said() == NOTICE
    call.until(call.replies, 5000)


def test_a_caller_who_asks_for_a_minute_gets_it_also_from_the_next_instance(dial_composed):
    call = dial_composed()
    call.say(speak("Give me a minute, please.", "kristin"))
    call.wait(4000)
    _, standing = call.noted(Unspoken)[-1]
    assert not call.sounds() and standing.silent_until_ms > 60_000
    call = dial_composed([Unspoken(owes_answer=True, silent_until_ms=2000)])
    call.wait(1600)
    assert not call.sounds()
    call.await_sound()


def test_a_typed_turn_that_needs_the_backend_becomes_a_task(dial_composed):
    call = dial_composed()
    call.direct(Typed("Please cancel my order 4417."))
    call.until(lambda: call.tasks("final"), 5000)
    assert call.tasks("final")[0].text == call.heard() == "Please cancel my order 4417."


def test_the_background_is_ignored_by_the_next_instance_too_until_it_is_to_be_heard(dial_composed):
    call = dial_composed()
    call.say(speak(QUESTION))
    call.until(lambda: call.noted(Voiceprint), 5000)
    call = dial_composed([call.noted(Voiceprint)[-1][1]])
    remark = quieter(speak(OTHER, "kristin"), 15)
    call.say(remark)
    call.wait(1500)
    assert not call.heard() and not call.sounds()
    call.direct(Prefer(Preferences(background_speech="hear")))
    call.say(remark)
    call.until(call.replies, 5000)


@pytest.mark.soak
@pytest.mark.parametrize("voice", ["john", "kristin"])
def test_a_caller_who_drops_their_voice_is_answered(dial_composed, voice):
    call = dial_composed()
    call.ask(speak(QUESTION, voice))
    call.ask(quieter(speak(OTHER, voice), 15))
    assert "week" in call.heard()


@pytest.mark.soak
def test_a_turn_goes_on_after_the_time_that_was_asked_for(dial_composed):
    call = dial_composed()
    call.say(speak("I want to book a table. Give me a second.", "kristin"))
    call.wait(15_000)
    task = call.hand_over(speak("For four people, on Thursday.", "kristin"))
    assert "table" in task.text and "Thursday" in task.text and not call.sounds()
