"""The caller's hold on the floor, and the settings of the floor policy. No model runs here."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.inference.composed.floor import Floor, Move
from antiphon.inference.composed.reins import RELEASE_TAIL_MS, Order, Reins
from antiphon.inference.composed.requests_for_time import LONGEST_MS, time_asked
from antiphon.inference.delegation.agenda import Agenda
from antiphon.inference.link.entries import Notice, Preferences, Say
from tests.inference.test_floor import callers, moves, paused, talking


def floor_with(**preferences):
    floor = Floor("medium")
    floor.prefer(Preferences(**preferences))
    return floor


def speaking(interruptibility):
    floor = floor_with(interruptibility=interruptibility)
    assert floor.step(0, None, 0) is Move.START
    return floor


@pytest.mark.parametrize(
    ("text", "wait_s", "bare"),
    [
        ("Give me a minute.", 60, True),
        ("Um, sorry, can you give me just a second, please?", 20, True),
        ("Hang on a sec", 20, True),
        ("One moment, I need to find my card.", 20, True),
        ("GIMME A COUPLE OF MINUTES", 120, True),
        ("Give me 45 seconds to look", 45, True),
        ("Give me 90 minutes.", 300, True),
        ("Bear with me.", 20, True),
        ("Dame un minuto, por favor.", 60, True),
        ("The order number is, just a moment.", 20, False),
        ("Book it for, hmm, let me think...", 8, False),
        ("Let me check my balance.", 8, False),
    ],
)
def test_a_request_for_time_is_found(text, wait_s, bare):
    assert time_asked(text) == (wait_s * 1000, bare)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "One minute.",
        "How many seconds are in a minute?",
        "Give me a second opinion.",
        "Should I wait five minutes?",
        "Give me a second. What is the capital of Peru?",
        "Wait a minute, that's not my address.",
        "Let me get a large pizza.",
        "I need ten minutes to get there.",
        "I'll be there in a moment.",
    ],
)
def test_other_talk_of_time_is_no_request(text):
    assert time_asked(text) is None


@settings(derandomize=True)
@given(st.lists(st.sampled_from(["give me", "a", "minute", "to", ",", "um", "7", "٣", "wait"])))
def test_any_wait_is_bounded(words):
    assert (request := time_asked(" ".join(words))) is None or 0 < request.wait_ms <= LONGEST_MS


def test_a_long_hum_is_read_at_once():
    assert not time_asked(60 * "m" + " pizza, give me a minute").bare


def test_the_time_asked_for_outlasts_muttering_and_then_runs_out():
    reins, asked = Reins(), "My number is, give me a minute."
    reins.advance(1000)
    assert reins.order(paused("words", 100), asked, False) is Order.KEEP_QUIET
    assert reins.order(paused("words", 400), asked, False) is Order.SET_ASIDE
    reins.advance(60_980)
    assert reins.order(paused("murmur", 400), "Hmm, um.", True) is Order.LET_PASS
    assert reins.order(paused("murmur", 400), "Yes.", True) is Order.GO_ON
    assert reins.order(None, "", True) is Order.KEEP_QUIET
    reins.advance(61_000)
    assert reins.order(None, "", True) is Order.GO_ON


def test_push_to_talk_listens_from_the_hold_until_just_after_the_release():
    reins, listening = Reins(), []
    reins.push_to_talk = True
    for now_ms in range(0, 3000, 20):
        if now_ms in (1000, 2000):
            reins.hold(now_ms == 1000)
        reins.advance(now_ms)
        listening += [now_ms] * reins.listening
    assert listening == list(range(1000, 2000 + RELEASE_TAIL_MS, 20))
    assert reins.has_released(paused("words", 900))
    assert not reins.has_released(paused("words", 100))


@pytest.mark.parametrize("interruptibility", ["none", "low", "medium", "high"])
def test_patience_adds_to_the_wait_and_a_release_ends_it(interruptibility):
    floor = floor_with(patience_ms=2000, interruptibility=interruptibility)
    assert floor.step(0, paused("words", 2540), 560) is Move.LISTEN
    assert floor.step(0, paused("words", 2560), 560) is Move.START
    floor.finished(0, asked=True)
    assert floor.step(0, replace(paused("words", 60), released=True), 1100) is Move.START


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        (talking("unclear", 200), [Move.SPEAK, Move.SPEAK, Move.DUCK, Move.HOLD]),
        (paused("mumble", 200), [Move.DISMISS, Move.DISMISS, Move.DISMISS, Move.YIELD]),
        (paused("words", 200), [Move.SPEAK, Move.SPEAK, Move.YIELD, Move.YIELD]),
        (replace(paused("words", 200), halts=True), [Move.SPEAK, *[Move.YIELD] * 3]),
        (talking("words", 1000), [Move.SPEAK, *[Move.YIELD] * 3]),
        (paused("murmur", 200), [Move.DISMISS] * 4),
    ],
)
def test_each_interruptibility_gives_way_to_more(caller, expected):
    levels = "none", "low", "medium", "high"
    assert [moves(speaking(level), caller)[0] for level in levels] == expected


@settings(derandomize=True)
@given(st.lists(callers, max_size=20))
def test_a_firm_text_is_said_at_full_voice_whatever_the_caller_does(scenes):
    floor = floor_with(interruptibility="high")
    floor.insist(0)
    assert set(moves(floor, *scenes)) <= {Move.SPEAK, Move.DISMISS} and floor.firm


def test_a_firm_text_goes_first_and_outlasts_a_stop_and_a_clip():
    agenda = Agenda(lambda said: None)
    agenda.say(Say(1, "A result", last=False))
    agenda.say(Say(2, "This call is recorded.", firm=True))
    agenda.notify(Notice("holding", 5))
    assert [line.speech for line in agenda.lines] == [2, 1]
    agenda.drop_all()
    for _ in range(3):
        agenda.retract(agenda.lines[0])
    assert [line.speech for line in agenda.lines] == [2]
