"""What every engine promises the scheduler, on a supplied clock."""

import pytest

from antiphon.inference.link.audio import FRAME_BYTES, FRAME_MS
from antiphon.inference.link.entries import (
    MODELS,
    Context,
    Hold,
    Notice,
    Policy,
    Said,
    Say,
    Seed,
    StopSpeech,
    Task,
    TaskEnded,
    Typed,
    Word,
)
from antiphon.inference.link.messages import Applied
from load.voices import speak
from tests.long_calls.fleet import VoiceFleet
from tests.voice.simulation import Call

pytestmark = pytest.mark.parametrize("model", MODELS)


@pytest.fixture
def dial(engines, model):
    calls = []

    def open_call(entries=()):
        calls.append(Call(engines[model], engines, entries=entries))
        return calls[-1]

    yield open_call
    for call in calls:
        call.session.close()
    engines.settle()


def test_it_offers_room_and_answers_each_frame_with_a_frame(engines, model, dial):
    assert engines[model].offer.capacity > 0 and engines[model].step_ms == FRAME_MS
    sessions = [dial().session, dial().session]
    for index in range(12):
        batch = [(sessions[0], index, b""), (sessions[1], index, b"\1" * FRAME_BYTES)]
        answers = engines[model].step(batch)
        assert [len(answer.pcm) in (0, FRAME_BYTES) for answer in answers] == [True, True]
        engines.run_step()


def test_speech_draws_sound_and_a_hush_ends_it(dial):
    call = dial()
    started_ms = call.now_ms
    call.say(speak("Tell me about the moon.", "kristin"))
    call.until(lambda: call.sounds(started_ms), 5000)
    call.session.hush(True)
    call.wait(60)
    hushed_ms = call.now_ms
    call.say(speak("Hello?", "kristin"))
    assert not call.sounds(hushed_ms) and not call.said(hushed_ms)
    assert all(0 <= word.start_ms <= word.end_ms for _, word in call.noted(Word))


def test_each_append_is_acknowledged_once(dial):
    call = dial()
    for number, kind in enumerate(["instructions", "thinking", "commentary"]):
        call.session.add_context(number, Context(kind, "Be brief."))
    call.wait(200)
    assert [note.number for _, note in call.noted(Applied)] == [0, 1, 2]


def test_each_text_to_say_gets_one_outcome(dial):
    call = dial()
    call.direct(Say(1, "Good "), Say(2, "Never said."), StopSpeech())
    call.direct(Say(3, "Good ", last=False), Say(3, "morning."))
    call.until(lambda: len(call.outcomes()) == 3, 8000)
    call.wait(200)
    assert sorted(note.speech for _, note in call.noted(Said)) == [1, 2, 3]


def test_a_new_instance_follows_a_call_and_takes_it_over(engines, model):
    fleet = VoiceFleet(engines, model)
    line = fleet.dial(antiphon={"events": True})
    line.send({"type": "antiphon.speech.say", "text": "Good morning."})
    fleet.until(lambda: line.got("antiphon.speech.ended"))
    # The small native model never pauses of its own accord.
    line.send({"type": "antiphon.speech.stop"})
    fleet.hand_off(line)
    line.send({"type": "antiphon.speech.say", "text": "Goodbye."})
    fleet.until(lambda: len(line.got("antiphon.speech.ended")) == 2)
    assert [frame.index for frame in line.outputs] == list(range(len(line.outputs)))
    assert line.epoch == 1
    fleet.hang_up()


def test_it_opens_from_a_journal_and_ignores_news_of_unknown_tasks(dial):
    call = dial(
        [
            Seed("developer", "The caller is Ana."),
            Word("user", "Hello.", 0, 300),
            Word("assistant", "Hi.", 500, 800),
            Context("instructions", "Be brief."),
            Policy("every"),
            Task(5, "final", "Where is my order?", 900),
        ]
    )
    call.direct(Notice("holding", 99), TaskEnded(99, "cancelled"))
    call.wait(600)
    assert not call.sounds() and not call.said()


def test_a_typed_turn_is_reported_and_answered(dial):
    call = dial()
    call.direct(Typed("What is the capital of  France?"))
    call.until(call.said, 8000)
    assert call.heard() == "What is the capital of France?"


def test_it_is_silent_while_the_floor_is_held_even_if_it_opens_so(dial):
    call = dial([Hold(True)])
    call.direct(Say(1, "Good morning."))
    call.say(speak("Hello?", "kristin"))
    call.wait(600)
    assert not call.sounds() and not call.said()
    call.direct(Hold(False))
    call.until(call.outcomes)
