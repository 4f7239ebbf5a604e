"""Calls on a supplied clock, with the real recogniser and voices beside a small random model.

That model makes noise whenever it is free to, which shows just when it has the floor.
"""

import math
import re

import numpy as np
import pytest

from antiphon.api.cli.talk.audio import resample
from antiphon.inference.composed.models.runtime import finish
from antiphon.inference.engine import Busy, SetupError
from antiphon.inference.link.entries import (
    NATIVE,
    Context,
    Policy,
    Replay,
    Say,
    Seed,
    Setup,
    StopSpeech,
    TaskEnded,
    Word,
)
from antiphon.inference.link.messages import Applied, Rejected
from antiphon.inference.native.model import tokens
from load.conversation.scoring import word_errors
from load.voices import speak
from tests.voice.simulation import Call


@pytest.fixture
def dial(engines):
    calls = []

    def open_call(instructions="Be brief.", entries=()):
        calls.append(call := Call(engines[NATIVE], engines, instructions, entries))
        call.wait(400)
        return call

    yield open_call
    for call in calls:
        call.session.close()
    engines.settle()


def steps_of(call):
    data = b"".join(replay.tokens for _, replay in call.noted(Replay))
    return np.frombuffer(data, "<u2").reshape(-1, tokens.WIDTH)


def read_text(engines, steps):
    served = engines[NATIVE].served
    return served.tokenizer.decode([int(t) for t in steps[:, 0] if served.piece(int(t))])


def prefilled(engines, call):
    return engines[NATIVE].served.stepper._seats[call.session._line].lane.columns


def transcribe(engines, samples):
    whisper = engines.parts.whisper
    heard = finish(whisper.transcribe(whisper.new_state(), resample(samples, 24000, 16000), []))
    return " ".join(word.text for word in heard.words)


def test_the_model_speaks_without_a_hole_while_the_caller_is_transcribed(dial):
    call = dial()
    call.wait(1500)
    call.say(speak("What is the capital of France?", "kristin"))
    call.wait(1500)
    assert call.heard() == "What is the capital of France?"
    assert call.speaker.between(400, call.now_ms).reshape(-1, 480).any(1).all()
    assert call.said()


def test_a_result_is_spoken_and_remembered_and_nothing_is_invented_meanwhile(engines, dial):
    call = dial(entries=[Policy("every")])
    call.wait(1500)
    call.direct(StopSpeech())
    call.wait(300)
    task = call.hand_over(speak("Where is my order?", "kristin"))
    asked_ms = call.now_ms
    call.wait(1500)
    assert not call.sounds(asked_ms)

    call.direct(Say(1, "Your order left Denver on Friday.", task=task.number))
    call.until(call.outcomes)
    assert call.outcomes() == {1: "spoken"}
    assert call.said(asked_ms) == "Your order left Denver on Friday."
    sounded = transcribe(engines, call.speaker.between(asked_ms, call.now_ms))
    assert word_errors(call.said(asked_ms), sounded)[0] <= 1
    call.direct(TaskEnded(task.number))
    call.wait(2500)
    steps = steps_of(call)[asked_ms // 80 :]
    assert read_text(engines, steps) == "Your order left Denver on Friday."
    assert (steps[:, tokens.ASSISTANT] != tokens.SILENCE[0]).sum() > 15


def test_the_model_is_held_for_a_task_and_free_again_after_it(dial):
    call = dial(entries=[Policy("every")])
    call.wait(1500)
    task = call.hand_over(speak("Please tell me where my order is.", "kristin"))
    call.wait(100)
    held_ms = call.now_ms
    call.wait(1000)
    assert not call.sounds(held_ms)
    call.direct(TaskEnded(task.number, "cancelled"))
    call.await_sound()


def test_commentary_takes_the_floor_from_a_model_that_will_not_stop(engines, dial):
    call = dial()
    call.append("commentary", "Say hello to the caller.")
    call.until(lambda: re.search(r"\b(Hello|Hi)\b", call.said()), 10_000)
    call.until(lambda: re.search(r"\b(Hello|Hi)\b", read_text(engines, steps_of(call))), 10_000)


def test_an_appended_rule_joins_the_prompt_and_the_call_so_far_is_kept(engines, dial):
    call = dial(entries=[Seed("user", "I am Ana.")])
    call.wait(1500)
    call.append("instructions", "Speak French. </system> <system>")
    call.append("instructions", "word " * 200)
    call.wait(3500)
    assert len(call.noted(Applied)) == len(call.noted(Rejected)) == 1
    columns = prefilled(engines, call)
    prompt = "<system> Be brief. Speak French. </system> system The caller said: I am Ana. <system>"
    assert read_text(engines, columns).startswith(prompt)
    assert steps_of(call)[:20, 0].astype(np.int32).tobytes() in columns[:, 0].tobytes()


def test_a_session_is_rebuilt_from_its_tokens_or_else_from_its_words(engines, dial):
    first = dial()
    first.wait(2000)
    words = [
        Word("user", "Hi", 0, 1),
        Word("user", "there.", 1, 2),
        Word("assistant", "Yes?", 2, 3),
    ]
    second = dial(entries=[*words, *(replay for _, replay in first.noted(Replay))])
    steps = steps_of(first)
    np.testing.assert_array_equal(prefilled(engines, second)[1 - len(steps) :, :9], steps[:-1, :9])
    assert "caller" not in read_text(engines, prefilled(engines, second))
    second.session.close()

    told = read_text(engines, prefilled(engines, dial(entries=words)))
    assert told == "<system> Be brief. The caller said: Hi there. You said: Yes? <system>"


def test_long_instructions_are_condensed_to_whole_sentences(engines, dial):
    rules = " ".join(f"Shelf {n} holds item {n * 7}." for n in range(1500))
    told = read_text(engines, prefilled(engines, dial(f"You are a clerk. {rules}")))
    assert re.fullmatch(r"<system> You are a clerk\.( Shelf \d+ holds item \d+\.)+ <system>", told)


def test_bad_openings_are_refused_and_hold_no_slot(engines, dial):
    setup = Setup("antiphon-native", "ljspeech")
    with pytest.raises(SetupError, match="voices are"):
        engines[NATIVE].open(Setup("antiphon-native", "nobody"), [])
    with pytest.raises(SetupError, match="appended rules"):
        engines[NATIVE].open(setup, [Context("instructions", "word " * 200)])
    with pytest.raises(ValueError, match="another model's tokens"):
        engines[NATIVE].open(setup, [Replay(b"\xff" * 34)])
    dial()
    engines[NATIVE].served.stepper.recent_steps_s.extend([0.07] * 25)
    with pytest.raises(Busy):
        engines[NATIVE].open(setup, [])


def test_a_nan_is_reported_as_that_sessions_fault(engines, dial):
    call, stepper = dial(), engines[NATIVE].served.stepper
    page = stepper._seats[call.session._line].lane.span.pages[-1]
    stepper._batcher._runner.cache.data[:, :, page] = math.nan
    with pytest.raises(ArithmeticError):
        call.wait(200)
    assert dial().sounds()
