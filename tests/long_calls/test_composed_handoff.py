"""Handoffs of the real composed engine, on a supplied clock."""

from itertools import pairwise

import pytest

from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.audio import FRAME_BYTES
from antiphon.inference.link.entries import Word
from antiphon.inference.link.pcm import from_pcm, to_pcm
from load.signals import sounds
from load.voices import speak
from tests.api import wire
from tests.long_calls.fleet import VoiceFleet

OPT_IN = {"antiphon": {"events": True}}
TEXT = (
    "Your table for four is booked, and we will hold it for twenty minutes. The terrace is open "
    "tonight, so bring a warm coat if you would like to sit outside."
)


@pytest.fixture
def fleet(engines):
    yield (fleet := VoiceFleet(engines))
    fleet.hang_up()


def say(line, text):
    line.send(wire.audio(to_pcm(speak(text).samples)))


def words(line, role):
    notes = (note for frame in line.outputs for note in frame.notes)
    return [note for note in notes if isinstance(note, Word) and note.role == role]


def text_of(line, role):
    return " ".join(word.text for word in words(line, role))


def finish_reply(fleet, line):
    count = len(words(line, "assistant"))
    fleet.until(lambda: len(words(line, "assistant")) > count)
    fleet.until(lambda: not any(line.frames[-40:]), 60)


def longest_pause_ms(line):
    audio = from_pcm(b"".join(frame or bytes(FRAME_BYTES) for frame in line.frames))
    spans = sounds(audio)
    return max((b.start_ms - a.end_ms for a, b in pairwise(spans)), default=0)


def test_handoffs_in_the_assistants_sentence_lose_and_repeat_nothing(fleet):
    line = fleet.dial(**OPT_IN)
    line.send({"type": "antiphon.speech.say", "text": TEXT})
    fleet.until(lambda: words(line, "assistant"))
    for _ in range(2):
        fleet.hand_off(line)
    assert len(words(line, "assistant")) < len(TEXT.split())
    finish_reply(fleet, line)
    assert text_of(line, "assistant") == TEXT
    assert [event["outcome"] for event in line.got("antiphon.speech.ended")] == ["spoken"]
    assert longest_pause_ms(line) < 700 and line.session.stream.pacer.late_frames == 0


def test_a_handoff_in_the_callers_sentence_keeps_every_word_and_the_history(fleet):
    line = fleet.dial(instructions="Answer in one short sentence.")
    question = "I have been reading about Europe all morning, so tell me the capital of France."
    say(line, question)
    fleet.until(lambda: len(words(line, "user")) >= 2)
    fleet.hand_off(line)
    assert 2 <= len(words(line, "user")) < 10
    finish_reply(fleet, line)
    assert plain_words(text_of(line, "user")) == plain_words(question)
    assert "Paris" in text_of(line, "assistant")
    fleet.hand_off(line)
    say(line, "And which river runs through that city?")
    finish_reply(fleet, line)
    assert "Seine" in text_of(line, "assistant")


@pytest.mark.parametrize(
    "fault", ["drain", "crash", pytest.param("freeze", marks=pytest.mark.soak)]
)
def test_a_reply_of_the_models_own_goes_on_whole(fleet, fault):
    line = fleet.dial(instructions="Answer in three sentences.")
    say(line, "What is a volcano?")
    fleet.until(lambda: len(words(line, "assistant")) >= 2)
    old, before = line.worker, line.session.memory.entries()[-1].sounding
    if fault == "drain":
        fleet.hand_off(line)
    elif fault == "crash":
        assert not before.complete
        old.abort()
    else:
        old.frozen = True
    finish_reply(fleet, line)
    said = text_of(line, "assistant")
    assert line.worker is not old and longest_pause_ms(line) < 1000
    assert said.startswith(before.text.strip()) and said.endswith(".")
    assert len(said) > len(before.text) or before.complete
    old.frozen = False


def test_a_stop_that_a_dead_worker_never_got_still_stops_the_reply(fleet):
    line = fleet.dial(**OPT_IN)
    line.send(wire.append("commentary", "Greet the caller, and tell them about the weather."))
    fleet.until(lambda: words(line, "assistant"))
    line.worker.frozen = True
    line.send({"type": "antiphon.speech.stop"})
    said = text_of(line, "assistant")
    line.worker.abort()
    fleet.tick(100)
    assert line.epoch == 1 and text_of(line, "assistant") == said


def test_a_crash_before_the_answer_loses_no_question(fleet):
    line = fleet.dial(instructions="Answer in one short sentence.")
    say(line, "What is the capital of Italy?")
    fleet.until(lambda: line.session.memory.bookmark.index is not None)
    fleet.tick(60)
    line.worker.abort()
    finish_reply(fleet, line)
    assert plain_words(text_of(line, "user")) == plain_words("What is the capital of Italy?")
    assert "Rome" in text_of(line, "assistant")


def test_an_open_task_and_its_result_cross_a_handoff_once(fleet):
    line = fleet.dial(antiphon={"events": True, "delegate": "always"})
    say(line, "Where is my order?")
    fleet.until(lambda: line.got("session.delegation.created"))
    fleet.hand_off(line)
    (created,) = line.got("session.delegation.created")
    result = wire.append("commentary", "Your order left Leeds today, and will reach you by noon.")
    line.send(result | {"delegation_id": created["delegation"]["id"]})
    fleet.until(lambda: "order" in text_of(line, "assistant"))
    line.worker.abort()
    finish_reply(fleet, line)
    assert text_of(line, "assistant").endswith(result["content"])
    assert text_of(line, "assistant").count("order") == 1
    assert len(line.got("session.delegation.created")) == 1
