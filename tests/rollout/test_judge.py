"""The judging of a ramp, on a supplied clock."""

import random
from collections import Counter

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from antiphon.api.fleet.rollout.comparison import Margins
from antiphon.api.fleet.rollout.judge import Ramp
from antiphon.api.fleet.rollout.orders import falls_in
from antiphon.api.fleet.rollout.tally import Evidence, Tally


def second(calls=10, late=0, errors=0, replies=(), new=1):
    return Tally(new, 50 * calls, late, errors, dict(Counter(replies)))


class Trial:
    def __init__(self, stages=(10, 50, 100), hold_s=60, min_sessions=5):
        self.now_s = 1.8e9
        self.ramp = Ramp(list(stages), hold_s, min_sessions, Margins(), self.now_s)

    def run(self, seconds, baseline=None, candidate=None):
        """Returns how long it ran before it was over."""
        for passed in range(1, seconds + 1):
            self.now_s += 1
            self.ramp.take(Evidence(baseline or second(), candidate or second()), self.now_s)
            if self.ramp.is_over:
                return passed
        return None


def test_a_good_candidate_goes_through_each_stage_and_holds_the_last():
    trial, percents = Trial(), []
    for _ in range(2):
        trial.run(59)
        percents.append(trial.ramp.percent)
        trial.run(1)
        percents.append(trial.ramp.percent)
    assert percents == [10, 50, 50, 100]
    assert trial.run(100, baseline=Tally()) == 60 and trial.ramp.status == "completed"


def test_time_alone_or_a_pause_ends_no_stage():
    trial = Trial()
    trial.run(600, candidate=Tally())
    assert trial.ramp.waits_for(trial.now_s) == "5 more new sessions on the candidate"
    trial.ramp.status = "paused"
    trial.run(600)
    assert trial.ramp.percent == 10
    assert trial.run(30, candidate=second(late=100)) and trial.ramp.status == "rolled_back"


@pytest.mark.parametrize("good_s", [0, 3, 1_500])
@pytest.mark.parametrize(
    ("cause", "bad"),
    [
        ("late_frames", second(late=10, replies=[600])),
        ("late_frames", second(calls=1, late=5)),
        ("errors", second(errors=1, replies=[600])),
        ("reply_time", second(replies=[900, 1_000])),
        ("reply_time", second(replies=[600, 600, 600, 3_000, 3_000])),
        ("reply_time", second()),
    ],
)
def test_a_bad_candidate_is_rolled_back_within_30_s_however_long_it_was_good(good_s, cause, bad):
    trial, good = Trial(hold_s=3_600), second(replies=[500, 600, 700])
    assert trial.run(good_s, good, good) is None
    assert trial.run(30, good, bad)
    assert (trial.ramp.status, trial.ramp.cause, trial.ramp.percent) == ("rolled_back", cause, 0)
    assert "baseline" in trial.ramp.reason


def test_trouble_that_hits_both_versions_or_passes_at_once_blames_nobody():
    trial, sick = Trial(hold_s=600), second(late=100, errors=1, replies=[3_000])
    trial.run(99, sick, sick)
    # It touches two spans.
    trial.run(2, candidate=second(late=200, errors=1))
    trial.run(499, second(replies=[600]), second(replies=[600]))
    assert (trial.ramp.status, trial.ramp.percent) == ("running", 50)


def test_stalls_too_rare_to_be_seen_at_once_fail_the_stage_at_its_end():
    trial = Trial(hold_s=120)
    for _ in range(3):
        trial.run(1, candidate=second(late=400))
        over_after_s = trial.run(39)
    assert (over_after_s, trial.ramp.cause) == (39, "late_frames")


def test_a_stage_does_not_end_while_trouble_is_beginning():
    trial = Trial(hold_s=600)
    trial.run(598)
    assert trial.run(30, candidate=second(late=100))
    assert (trial.ramp.stage, trial.ramp.cause) == (0, "late_frames")


def test_at_100_percent_the_baselines_earlier_sessions_stand_for_it():
    trial, usual = Trial(stages=(50, 100), hold_s=120), second(late=10, replies=[600])
    trial.run(120, usual, usual)
    assert trial.run(60, Tally(), usual) is None
    assert trial.run(30, Tally(), second(late=10, replies=[1_200]))
    assert trial.ramp.cause == "reply_time"


def equal_versions(seed):
    """100 calls at once, of which 1% fail, with a stall of 100 ms on each side every 100 s."""
    chance, trial = random.Random(seed), Trial(stages=(20, 50, 100), hold_s=120)

    def side(calls):
        replies = [
            chance.lognormvariate(6.4, 0.35) for _ in range(chance.binomialvariate(calls, 0.1))
        ]
        new, stalled = chance.binomialvariate(calls, 1 / 60), chance.random() < 0.01
        return second(calls, 5 * calls * stalled, chance.binomialvariate(new, 0.01), replies, new)

    while not trial.ramp.is_over:
        calls = int(trial.ramp.percent)
        trial.run(1, side(100 - calls), side(calls))
    return trial.ramp.status


@pytest.mark.parametrize(("ramps", "most"), [(10, 1), pytest.param(300, 6, marks=pytest.mark.soak)])
def test_chance_alone_seldom_rolls_an_equal_candidate_back(ramps, most):
    assert [equal_versions(seed) for seed in range(ramps)].count("rolled_back") <= most


counts = st.integers(0, 1_000)
tallies = st.builds(
    Tally, *[counts] * 4, st.dictionaries(st.integers(0, 10**6), counts, max_size=4)
)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.builds(Evidence, tallies, tallies), st.floats(-9, 40)), max_size=12))
def test_any_evidence_on_any_clock_leaves_a_bounded_state_that_survives_storage(steps):
    ramp, now_s = Ramp([1, 100], 10, 1, Margins(), 0), 0
    for news, step_s in steps:
        before, now_s = msgspec.json.decode(msgspec.json.encode(ramp), type=Ramp), now_s + step_s
        assert before == ramp
        ramp.take(news, now_s)
        assert ramp == before if before.is_over else 0 <= ramp.stage - before.stage <= 1
        assert len(ramp.recent) <= 6


def test_a_share_is_as_large_as_asked_and_includes_each_smaller_one():
    sessions = [f"live_{n}" for n in range(4_000)]
    few, more, other = (
        {one for one in sessions if falls_in(percent, trial, one)}
        for percent, trial in [(10, "a"), (50, "a"), (10, "b")]
    )
    assert 340 < len(few) < 460 and 1_880 < len(more) < 2_120
    assert few < more and len(few & other) < 80
    assert all(falls_in(100, "a", one) for one in sessions)
