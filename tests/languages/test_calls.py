"""Calls with the real models, on a supplied clock."""

import copy
import itertools
import os
import shutil
from concurrent.futures import Future

import pytest

from antiphon.inference.composed.engine import ComposedEngine
from antiphon.inference.composed.voices.installed import Stocked, stock
from antiphon.inference.composed.voices.library import Library
from antiphon.inference.delegation.translations import TRANSLATIONS
from antiphon.inference.delegation.wording import language_of
from antiphon.inference.link.entries import (
    Notice,
    Policy,
    Prefer,
    Preferences,
    Say,
    StopSpeech,
    TaskEnded,
    Unspoken,
)
from antiphon.inference.link.messages import VoiceFacts
from load.bilingual import espeak
from load.conversation import languages as measure
from load.voices import speak
from tests.voice.simulation import Call

BOTH = "en", "es"
SPANISH = TRANSLATIONS["es"]
TABLE = "Quiero reservar una mesa para cuatro personas."
needs_espeak = pytest.mark.skipif(
    not (shutil.which("espeak-ng") or os.environ.get("CI")), reason="needs espeak-ng"
)


@pytest.fixture
def dial(engines):
    calls = []

    def open_call(entries=(), parts=engines.parts, **preferences):
        engine, chosen = ComposedEngine(parts), Preferences(**preferences)
        calls.append(call := Call(engine, parts.compute, entries=entries, preferences=chosen))
        call.wait(300)
        return call

    yield open_call
    for call in calls:
        call.session.close()
    engines.settle()


def recite(call, text):
    """Returns the words of the text as they were spoken."""
    since_ms, number = call.now_ms, len(call.outcomes())
    call.direct(Say(number, text))
    call.until(lambda: number in call.outcomes())
    return [word for _, word in call.words("assistant", since_ms)]


def length_ms(words):
    return words[-1].end_ms - words[0].start_ms


@needs_espeak
def test_a_call_moves_to_spanish_and_back(dial):
    call = dial([Policy(backend=True)], language=BOTH)
    task = call.hand_over(espeak(TABLE, "es"))
    assert language_of(task.text, BOTH, "en") == "es"
    call.direct(Notice("holding", task.number))
    assert call.reply() in SPANISH["holding"]
    call.direct(Say(1, "Su mesa está lista.", task=task.number), TaskEnded(task.number))
    assert call.reply() == "Su mesa está lista."
    answer = call.ask(speak("What is the capital of France?"))
    assert "Paris" in answer and language_of(answer, BOTH, "es") == "en"
    told = [note.language for _, note in call.noted(Unspoken) if note.language]
    assert list(dict.fromkeys(told)) == ["es", "en"]


@needs_espeak
@pytest.mark.soak
def test_with_no_backend_it_says_so_in_spanish(dial):
    call = dial(language="es-MX")
    assert call.ask(espeak(TABLE, "es")) == SPANISH["unable"][0]
    assert not call.tasks("final")


def test_another_instance_goes_on_in_the_callers_language(dial):
    call = dial([Unspoken(language="es")], language=BOTH)
    call.direct(Notice("holding"))
    assert call.reply() in SPANISH["holding"]
    call.append("commentary", "Son 21.")
    assert call.reply() == "Son 21."


def test_rate_and_pronunciations_change_in_mid_call(dial):
    call, text = dial(speaking_rate=1.5), "Ask Ng about the order today."
    fast = recite(call, text)
    call.direct(Prefer(Preferences(speaking_rate=0.6, pronunciations={"ng": "Alexander Hamilton"})))
    slow = recite(call, text)
    assert [word.text for word in slow] == text.split()
    assert length_ms(slow[2:]) > 1.7 * length_ms(fast[2:])
    assert length_ms(slow[1:2]) > 2 * length_ms(slow[2:3])


def test_a_term_may_be_longer_than_its_reading(dial):
    words = recite(dial(pronunciations={"New York City": "Gotham"}), "New York City.")
    assert [word.text for word in words] == ["New", "York", "City."]


def test_speech_waits_for_a_voice_that_is_loading(dial, engines):
    john, parts = engines.parts.voices.standard["john"], copy.copy(engines.parts)
    juan = Stocked(stock()["john"].folder, VoiceFacts("es-ES", None, None))
    loading = Future()
    parts.voices = Library(
        {"ljspeech": stock()["ljspeech"], "juan": juan},
        lambda folder: loading.result(60) if folder == juan.folder else john,
    )
    call = dial(parts=parts, language="es")
    call.direct(Say(0, "Hola."))
    call.wait(400)
    assert not call.sounds()
    loading.set_result(john)
    parts.voices.get("juan").result(60)
    assert call.reply() == "Hola."


@needs_espeak
@pytest.mark.soak
def test_the_benchmarks_held_out_calls(dial):
    """With -s, it prints the benchmark's figure as it is when no load can change it."""
    records = []
    for script in itertools.islice(measure.scripts(held_out=True), 8):
        call = dial([Policy(backend=True)], language=BOTH)
        for language, clip in zip(measure.TURNS, script.clips, strict=True):
            answer = answer_to(call, measure.carried(clip, script.audio_format))
            if not (right := measure.is_in(answer, language)):
                print(script.voice, clip.text, "|", call.heard(), "|", answer)
            records.append(
                {"language": language, "rate_hz": script.audio_format.rate, "right": right}
            )
    print(measure.describe(records))
    assert sum(record["right"] for record in records) >= 29


def answer_to(call, clip):
    """The start of the reply, where a backend answers in the language that it is told of."""
    before, end_ms = len(call.tasks("final")), call.say(clip).end_ms
    call.until(lambda: call.said(end_ms) or call.tasks("final")[before:])
    for task in call.tasks("final")[before:]:
        result = measure.RESULTS[call.noted(Unspoken)[-1][1].language]
        call.direct(Say(task.number, result, task=task.number), TaskEnded(task.number))
    call.wait(1500)
    call.direct(StopSpeech())
    call.wait(300)
    return call.said(end_ms)
