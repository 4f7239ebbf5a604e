"""How the composed engine hands work over and speaks results, with its real models."""

from contextlib import closing

import pytest

from antiphon.inference.delegation.phrases import PHRASES
from antiphon.inference.delegation.tasks import SECOND_THOUGHTS_MS
from antiphon.inference.delegation.text import plain_words
from antiphon.inference.link.entries import (
    CallerTurn,
    Notice,
    Policy,
    Say,
    Seed,
    StopSpeech,
    Task,
    TaskEnded,
    Tool,
)
from load.conversation.scoring import word_errors
from load.signals import Clip, Span
from load.voices import speak
from tests.voice.simulation import Call

HOST = "You are the host of a restaurant. Answer in one short sentence."
TOOLS = (Tool("book_table", "Reserve a table for a day and a time."),)
BOOK = "Please book a table for Tuesday."
FRANCE = "What is the capital of France?"
BOOKED = "Your table is booked for Tuesday, under Okafor. The deposit is $42.50."
LONG = "We have a table by the window, and another in the garden. " * 3


@pytest.fixture
def call(dial):
    return dial(HOST, tools=TOOLS)


@pytest.fixture
def task(call):
    return call.hand_over(speak(BOOK, "kristin")).number


def test_a_request_is_drafted_early_and_the_voice_says_nothing_of_its_own(call):
    clip = speak("I would like to book a table for four people, on Friday evening please.")
    final = call.hand_over(clip)
    noted = call.noted(Task)
    assert noted[0][0] < final.end_ms and call.tasks("draft")[-1].text == final.text
    assert {task.number for _, task in noted} == {final.number}
    assert plain_words(call.heard()) == plain_words(final.text)
    call.wait(1500)
    (opened_ms, opened), (closed_ms, closed) = call.noted(CallerTurn)
    assert opened.open and opened_ms == noted[0][0]
    assert not closed.open and closed_ms >= final.end_ms + SECOND_THOUGHTS_MS
    assert not call.sounds() and not call.replies()


def test_every_turn_can_be_handed_over(call):
    call.direct(Policy("every"))
    assert call.hand_over(speak(FRANCE)).text == FRANCE


def test_a_result_is_spoken_from_its_first_clause_as_written_and_remembered(dial, call, task):
    call.direct(Say(1, "Your table is booked,", False, task))
    call.await_sound()
    start_ms = call.now_ms - 40
    call.wait(300)
    call.direct(Say(1, " under Okafor. The deposit is $42", False, task))
    call.wait(1000)
    call.direct(Say(1, ".50.", True, task), TaskEnded(task))
    call.until(call.outcomes)
    text = "Your table is booked, under Okafor. The deposit is $42.50."
    assert (call.said(), call.outcomes()) == (text, {1: "spoken"})
    prompt = call.session._author._model.decode(call.session._dialogue.prompt("Hi").tokens)
    assert f"user\n{BOOK}\nassistant\n{text}\n" in prompt
    ears = dial()
    ears.say(Clip(call.speaker.between(start_ms, call.now_ms), "", Span(0, call.now_ms - start_ms)))
    ears.wait(1200)
    assert word_errors("$42.50", ears.heard().rpartition(" is ")[2])[0] == 0
    assert call.ask(speak("Sorry, could you say that again?", "kristin")) == text


@pytest.mark.parametrize("pause_ms", [300, 900])
def test_a_correction_comes_before_any_tool_may_act(call, pause_ms):
    call.say(speak(f"{BOOK} <{pause_ms}> No, Thursday.", "kristin"))
    call.wait(2000)
    *earlier, last = call.tasks("final")
    assert (
        "Thursday" in last.text and [t.number for t in earlier] == [last.corrects][: len(earlier)]
    )
    assert [turn.open for _, turn in call.noted(CallerTurn)] == [True, False]


def test_a_result_that_a_correction_overtakes_is_not_spoken(call, task):
    call.wait(1500)
    call.microphone.mix(call.now_ms * 24, speak("Sorry, I meant Thursday.", "kristin").samples)
    call.wait(500)
    call.direct(Say(1, BOOKED, task=task), TaskEnded(task))
    call.wait(3000)
    assert call.tasks("final")[-1].corrects == task
    assert call.outcomes() == {1: "dropped"} and not call.sounds()


def test_while_a_task_is_open_it_chats_but_invents_nothing(call, task):
    call.direct(Notice("holding", task))
    assert call.reply() in PHRASES["holding"] and not call.replies()
    since_ms = call.now_ms
    call.say(speak("Okay.", "kristin"))
    call.wait(1500)
    assert not call.sounds(since_ms) and "okay" in plain_words(call.heard())
    said = call.ask(speak(FRANCE, "kristin"))
    assert "Paris" in said and "Tuesday" not in said
    assert call.ask(speak("Did it go through?", "kristin")) in PHRASES["waiting"]
    assert len(call.tasks("final")) == 1
    assert call.hand_over(speak("Also, cancel my other booking.", "kristin")).corrects is None


def test_a_result_follows_a_holding_phrase_with_no_pause(call, task):
    call.direct(Notice("holding", task))
    call.await_sound()
    call.direct(Say(1, "Done.", task=task))
    call.until(call.outcomes)
    assert call.said().removesuffix(" Done.") in PHRASES["holding"]
    assert len(call.sounds()) == 1


def test_a_result_waits_for_the_caller_and_for_their_answer(call, task):
    call.microphone.mix(call.now_ms * 24, (clip := speak(FRANCE, "kristin")).samples)
    asked = clip.speech.shifted(call.now_ms)
    call.wait(500)
    call.direct(Say(1, "It is booked.", task=task))
    call.until(call.outcomes)
    assert call.sounds()[0].start_ms > asked.end_ms
    assert "Paris" in call.said() and call.said().endswith("It is booked.")


def test_an_interrupted_result_is_not_taken_up_again(call, task):
    call.direct(Say(1, LONG, task=task), TaskEnded(task))
    call.wait(1500)
    cut = call.say(speak("Wait, tell me the capital of France."))
    assert not call.sounds(cut.start_ms + 600)
    assert "table" not in call.reply() and call.outcomes() == {1: "interrupted"}


def test_a_result_that_the_caller_starts_over_is_said_afterwards(call, task):
    call.direct(Say(1, BOOKED, task=task))
    call.await_sound()
    call.say(speak(FRANCE, "kristin"))
    call.until(call.outcomes)
    assert "Paris" in call.said() and call.said().endswith(BOOKED)


def test_commentary_for_a_task_keeps_its_facts(call, task):
    call.append("commentary", "Tell the user that their code is XK-4471, at Nguyen's.", task)
    assert call.reply() == "Your code is XK-4471, at Nguyen's."


def test_a_failure_ends_the_result_at_a_clause_and_says_so(call, task):
    call.direct(Say(1, "I found one, and it costs $4", False, task), Notice("failed", task))
    assert call.reply().removeprefix("I found one, ") in PHRASES["failed"]
    assert call.outcomes() == {1: "interrupted"}


def test_stopping_drops_what_is_said_and_what_waits(call):
    call.direct(Say(1, LONG), Say(2, "And this."))
    call.await_sound()
    call.direct(StopSpeech())
    stopped_ms = call.now_ms
    call.wait(1000)
    assert not call.sounds(stopped_ms + 40)
    assert call.outcomes() == {1: "interrupted", 2: "dropped"}


def test_a_greeting_may_be_asked_for_before_the_first_frame(loaded):
    with closing((call := Call(*loaded, HOST)).session):
        call.append("commentary", "Greet the caller and ask how you can help.")
        assert "help" in call.reply()


def test_typed_input_is_left_to_the_backend(call):
    call.direct(Seed("user", "What is my balance?"))
    call.wait(1000)
    assert not call.sounds()
    call.direct(Say(1, "It is $12."))
    assert call.reply() == "It is $12."


def test_the_longest_instructions_leave_the_voice_its_role(dial):
    rows = "\n".join(f"Dish {n} costs {n % 40} dollars and serves {n % 5}." for n in range(1200))
    call = dial(f"Your name is Marisol. {HOST}\n{rows}", tools=TOOLS)
    call.hand_over(speak(BOOK, "kristin"))
    assert "Marisol" in call.ask(speak("What is your name?", "kristin"))
