"""How the composed engine converses, with its real models, on a supplied clock."""

import dataclasses
import gc
import itertools
import weakref

import pytest

from antiphon.inference.composed import cues
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.entries import Seed, Task, Word
from load.conversation.cases import LONG_REPLIES
from load.conversation.scoring import WORD_GAP_MS, word_errors
from load.signals import NOISES, Clip, Span, gain, noise
from load.voices import speak
from tests.voice.simulation import Call

FRANCE = "What is the capital of France?"
STORY = "Tell me a long story about a dragon."


def into_story(call, for_ms=2000):
    call.say(speak(STORY, "kristin"))
    call.await_sound()
    call.wait(for_ms)
    call.await_sound()


def longest_silence_ms(call, since_ms):
    spans = [*call.sounds(since_ms), Span(call.now_ms, call.now_ms)]
    return max(after.start_ms - before.end_ms for before, after in itertools.pairwise(spans))


def test_it_answers_and_remembers(dial):
    call = dial()
    assert "Paris" in call.ask(speak(FRANCE))
    call.ask(speak("My name is Robert."))
    assert "Robert" in call.ask(speak("What is my name?"))
    assert call.replies() == 3


def test_the_callers_words_stream_out_with_their_true_times(dial):
    call = dial()
    clip = speak(
        "We walked along the river for most of the day <700> and then we went home to eat."
    )
    said = call.say(clip)
    assert call.heard().startswith("We walked along the river")
    call.reply()
    assert word_errors(clip.text, call.heard())[0] <= 1
    words = {plain_words(word.text)[0]: word for _, word in call.words("user")}
    pause = clip.pauses[0].shifted(said.start_ms)
    assert words["day"].end_ms == pytest.approx(pause.start_ms, abs=250)
    assert words["and"].start_ms == pytest.approx(pause.end_ms, abs=250)


def test_it_waits_through_a_pause_in_mid_sentence(dial):
    call = dial()
    call.say(speak("What is the capital of <900> Spain?", "kristin"))
    assert not call.sounds()
    assert "Madrid" in call.reply()


def test_a_caller_who_goes_on_gets_one_answer_to_the_whole_turn(dial):
    call = dial()
    call.say(speak(FRANCE, "kristin"))
    call.await_sound()
    going_on = call.say(speak("Sorry, I meant the capital of Spain.", "kristin"))
    assert not call.sounds(going_on.start_ms + 200)
    assert "Madrid" in call.reply()


@pytest.mark.parametrize("gain_db", [-9, -18])
def test_a_quiet_caller_who_goes_on_is_not_taken_for_echo(dial, gain_db):
    call = dial()
    call.say(speak(FRANCE, "kristin"))
    call.await_sound()
    call.wait(300)
    clip = speak("And can you send me a map of it?", "kristin")
    call.say(dataclasses.replace(clip, samples=clip.samples * gain(gain_db)))
    call.wait(1500)
    assert word_errors(f"{FRANCE} {clip.text}", call.heard())[0] <= 1


@pytest.mark.parametrize("murmur", ["Mhm.", "Makes sense."])
def test_a_murmur_leaves_the_reply_whole(dial, murmur):
    instructions = "You are a voice assistant. Answer in two sentences."
    question = speak("Tell me about the planet Jupiter.", "kristin")
    undisturbed = dial(instructions).ask(question)
    call = dial(instructions)
    call.say(question)
    call.await_sound()
    call.wait(2000)
    call.say(speak(murmur))
    call.reply()
    call.wait(2000)
    assert (call.said(), call.replies()) == (undisturbed, 1)


@pytest.mark.parametrize(
    "murmur, voice",
    [("That makes sense.", "john"), ("Fair enough.", "kristin"), ("That's right.", "john")],
)
def test_a_murmur_that_starts_like_words_hardly_holds_the_reply(dial, murmur, voice):
    call = dial(LONG_REPLIES)
    into_story(call)
    held = []
    call.microphone.mix(call.now_ms * 24, speak(murmur, voice).samples)
    for _ in range(75):
        call.step()
        held.append(call.session._floor._holding)
    assert call.session._floor.speaking and sum(held) * 20 < WORD_GAP_MS


def test_it_yields_and_remembers_only_what_it_said(dial):
    call = dial(LONG_REPLIES)
    into_story(call)
    cut = call.say(speak("Stop. What is the capital of France?"))
    assert not call.sounds(cut.start_ms + 600)
    prompt = call.session._author._model.decode(call.session._dialogue.prompt("").tokens)
    assert f"assistant\n{call.said()}\n" in prompt
    call.until(lambda: "Paris" in call.said(cut.end_ms))


def test_no_old_audio_follows_an_interruption_of_slow_synthesis(dial):
    call = dial(LONG_REPLIES)
    call.frames_per_step = 4
    into_story(call, 1000)
    cut = call.say(speak("Stop. Tell me all about the planet Jupiter."))
    call.await_sound()
    call.frames_per_step, start_ms = 1, call.now_ms - 40
    call.wait(4000)
    # A second call's ears tell what the audio really says.
    ears = dial()
    ears.say(Clip(call.speaker.between(start_ms, call.now_ms), "", Span(0, 4040)))
    ears.wait(600)
    assert word_errors(call.said(cut.end_ms), ears.heard())[0] <= 3
    assert "Jupiter" in ears.heard() and "dragon" not in ears.heard()


def test_it_talks_on_through_a_clatter(dial):
    call = dial(LONG_REPLIES)
    into_story(call)
    burst = call.say(noise("clatter", 1.5, db=-22))
    call.wait(1500)
    assert longest_silence_ms(call, burst.start_ms) < 900 and call.replies() == 1


@pytest.mark.parametrize(
    "taps",
    [
        [(150, -20)],
        [(90, -16), (135, -22), (210, -28)],
        *(pytest.param([(delay_ms, -20)], marks=pytest.mark.soak) for delay_ms in (40, 600)),
    ],
)
def test_it_does_not_answer_its_own_echo_yet_can_be_interrupted(dial, taps):
    call = dial(LONG_REPLIES)
    call.echo_taps = taps
    into_story(call, 8000)
    assert (call.heard(), call.replies()) == (STORY, 1)
    assert longest_silence_ms(call, 0) < 800
    cut = call.say(speak("Stop. What is the capital of France?"))
    assert not call.sounds(cut.start_ms + 800)
    call.until(lambda: "Paris" in call.said(cut.end_ms))


def test_a_loud_speaker_draws_no_reply_either(dial):
    call = dial()
    call.echo_taps = [(120, -6)]
    assert "Jupiter" in call.ask(speak("Tell me the largest planet in the solar system."))
    call.wait(4000)
    assert call.replies() == 1


@pytest.mark.parametrize("kind", NOISES)
def test_a_minute_of_noise_draws_no_words_and_no_reply(dial, kind):
    call = dial()
    call.say(noise(kind, 60))
    call.wait(2000)
    assert not call.noted(Word | Task) and not call.sounds()


@pytest.mark.parametrize("db", [-25, -35])
def test_the_onset_of_a_hum_is_no_word_however_it_is_heard(dial, monkeypatch, db):
    monkeypatch.setattr(cues, "_NO_SPEECH", 1.0)  # As when the recogniser is fooled too.
    for seed in range(4):
        call = dial()
        call.microphone.mix(call.now_ms * 24 + 373 * seed, noise("hum", 3, db, seed).samples)
        call.wait(2500)
        assert not call.noted(Word | Task)


@pytest.mark.parametrize("answer", ["Yes.", "No.", "Two.", "I."])
def test_a_one_word_answer_is_heard_over_a_hum(dial, answer):
    call = dial()
    call.microphone.mix(call.now_ms * 24, noise("hum", 8).samples)
    call.wait(2500)
    call.say(speak(answer, "kristin"))
    call.await_sound()
    assert len(call.words("user")) == 1


def test_seeded_history_is_known_but_opens_nothing(dial):
    call = dial(entries=[Seed("user", "My dog is called Biscuit."), Seed("assistant", "Noted.")])
    call.wait(2000)
    assert not call.sounds()
    assert "Biscuit" in call.ask(speak("What is my dog called?", "kristin"))


def test_commentary_is_a_directive(dial):
    call = dial()
    call.append("commentary", "Tell the user that the shop closes at 6 PM.")
    said = call.reply()
    assert "6 PM" in said and "Tell the user" not in said


@pytest.mark.parametrize("kind", ["thinking", "instructions"])
def test_other_context_is_silent_until_asked_for(dial, kind):
    call = dial()
    call.append(kind, "The caller's order number is 7731.")
    call.wait(2000)
    assert not call.sounds()
    assert "7731" in call.ask(speak("What is my order number?", "kristin"))


def test_a_hush_drops_the_reply_for_good(dial):
    call = dial(LONG_REPLIES)
    into_story(call)
    call.session.hush(True)
    hushed_ms = call.now_ms
    call.wait(500)
    call.session.hush(False)
    call.wait(2000)
    assert not call.sounds(hushed_ms + 20) and not call.said(hushed_ms)


def test_two_calls_share_the_models_but_not_their_memory(dial):
    first = dial(entries=[Seed("developer", "The password is tulip.")])
    second = dial(entries=[Seed("developer", "The password is falcon.")], voice="john")
    for call in first, second:
        call.microphone.mix(call.now_ms * 24, speak("What is the password?", "kristin").samples)
    for _ in range(300):
        first.step()
        second.step()
    assert "tulip" in first.said().lower() and "falcon" in second.said().lower()


@pytest.mark.parametrize("taps", [[], [(150, -20)]])
def test_a_prompt_answer_in_its_own_words_is_not_taken_for_echo(dial, taps):
    call = dial()
    call.echo_taps = taps
    call.append("commentary", "Ask whether they would like tea or coffee.")
    call.until(lambda: call.said().endswith("coffee?") and not call.sounds(call.now_ms - 300))
    call.ask(speak("Coffee.", "kristin"))
    assert plain_words(call.heard()) == ["coffee"]


def test_another_calls_long_prompt_does_not_hold_up_an_answer(dial):
    slow, call = dial("Be brief. " * 1300), dial()
    slow.append("commentary", "Greet the caller.")
    slow.step()
    asked = call.say(speak(FRANCE, "kristin"))
    call.await_sound()
    assert call.now_ms - asked.end_ms < 500


def test_a_stream_of_context_does_not_hold_off_the_answer(dial):
    call = dial()
    call.say(speak(FRANCE, "kristin"))
    for second in range(15):
        call.append("thinking", f"The timer shows {second} seconds.")
        call.wait(100)
    assert call.sounds()


def test_a_closed_call_frees_its_cache_without_a_collection(loaded):
    gc.disable()
    try:
        call = Call(*loaded, LONG_REPLIES)
        into_story(call, 500)
        cache = weakref.ref(call.session._author._state)
        call.session.close()
        del call
        assert not loaded[1].run_step() and cache() is None
    finally:
        gc.enable()


@pytest.mark.soak
def test_a_long_call_outlives_its_context(dial):
    call = dial()
    questions = {FRANCE: "Paris", "Can you tell me the capital of Spain?": "Madrid"}
    for question, answer in itertools.islice(itertools.cycle(questions.items()), 200):
        assert answer in call.ask(speak(question, "kristin"))
