import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.inference.composed.floor import LONGEST_MURMUR_MS, Caller, Floor, Move

AUDIBLE = {Move.START, Move.SPEAK, Move.DUCK}


def talking(verdict, voiced_ms=300, started_ms=3000):
    return Caller(started_ms, voiced_ms, quiet_ms=0, verdict=verdict, settled=False)


def paused(verdict, quiet_ms, started_ms=3000):
    return Caller(started_ms, voiced_ms=400, quiet_ms=quiet_ms, verdict=verdict, settled=True)


def speaking():
    floor = Floor("medium")
    assert floor.step(0, None, 0) is Move.START
    return floor


def moves(floor, *callers):
    return [floor.step(5000, caller, None) for caller in callers]


def test_eagerness_orders_the_wait():
    def wait_ms(eagerness):
        floor = Floor(eagerness)
        return next(
            ms
            for ms in range(0, 3000, 20)
            if floor.step(ms, paused("words", ms), 560) is Move.START
        )

    assert wait_ms("high") < wait_ms("medium") == 560 < wait_ms("low")


def test_it_ducks_for_a_murmur_and_talks_on():
    callers = talking("unclear"), talking("murmur"), paused("murmur", 200), None
    assert moves(speaking(), *callers) == [Move.DUCK, Move.DUCK, Move.DISMISS, Move.SPEAK]


def test_it_holds_at_the_first_words_and_yields_once_they_are_sure():
    floor = speaking()
    assert moves(floor, talking("words"), paused("words", 100)) == [Move.HOLD, Move.YIELD]
    assert not floor.speaking


@pytest.mark.parametrize("verdict", ["nothing", "murmur", "mumble"])
def test_it_resumes_after_a_false_interruption(verdict):
    callers = talking("words"), talking("unclear"), paused(verdict, 200), None
    assert moves(speaking(), *callers) == [Move.HOLD, Move.HOLD, Move.DISMISS, Move.SPEAK]


@pytest.mark.parametrize("verdict", ["words", "mumble"])
def test_a_caller_who_goes_on_makes_it_retract(verdict):
    callers = talking("unclear", 40, started_ms=200), paused(verdict, 100, started_ms=200)
    assert moves(speaking(), *callers) == [Move.HOLD, Move.RETRACT]


@pytest.mark.parametrize("asked, move", [(True, Move.START), (False, Move.DISMISS)])
def test_a_yes_over_the_last_words_answers_only_a_question(asked, move):
    floor = speaking()
    floor.finished(3200, asked)
    assert floor.step(4000, paused("murmur", 600), 160) is move


callers = st.none() | st.builds(
    Caller,
    started_ms=st.integers(0, 5000),
    voiced_ms=st.integers(20, 3000),
    quiet_ms=st.integers(0, 2000),
    verdict=st.sampled_from(["unclear", "nothing", "murmur", "mumble", "words"]),
    settled=st.booleans(),
)


@given(st.lists(st.tuples(callers, st.none() | st.integers(0, 1100)), max_size=30))
def test_it_never_talks_over_words_nor_starts_unready(scenes):
    floor = Floor("medium")
    for index, (caller, patience_ms) in enumerate(scenes):
        was_speaking = floor.speaking
        move = floor.step(index * 200, caller, patience_ms)
        if move is Move.START:
            assert not was_speaking and patience_ms is not None
            assert caller is None or (caller.settled and caller.quiet_ms >= patience_ms)
        elif caller and (caller.verdict == "words" or caller.voiced_ms > LONGEST_MURMUR_MS):
            assert move not in AUDIBLE
        if not was_speaking:
            assert move in (Move.LISTEN, Move.START, Move.DISMISS)
