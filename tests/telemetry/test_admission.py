"""What decides that there is no time for another call, on supplied figures."""

from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.media.headroom import USUAL_COSTS, Headroom
from antiphon.api.telemetry.trips import FEW_SESSIONS, Trips
from antiphon.inference.link.messages import Pace

CALL = USUAL_COSTS["websocket"]


def running(calls, load, late=False):
    headroom = Headroom()
    headroom.usual_cost = calls * CALL
    for _ in range(8):
        headroom.end_span(load, calls * CALL, late)
    return headroom


@given(st.integers(0, 70), st.floats(0, 0.37))
def test_a_lightly_loaded_process_refuses_nothing_however_late_its_ticks(calls, load):
    assert not running(calls, load, late=True).is_full


def test_a_few_calls_are_never_too_many():
    assert not running(9, 1.0, late=True).is_full


def test_a_loaded_process_refuses_once_its_ticks_keep_running_late():
    assert running(80, 0.4, late=True).is_full and not running(80, 0.4).is_full


def test_a_process_that_is_kept_from_its_core_does_not_take_that_for_room():
    assert running(80, 0.2, late=True).is_full


def test_a_burst_is_counted_before_it_can_be_measured():
    headroom, admitted = running(0, 0), 0
    while not headroom.is_full:
        headroom.usual_cost += CALL
        admitted += 1
    assert abs(admitted - 0.5 / CALL) <= 1


@given(st.floats(0.003, 0.012))
def test_calls_are_admitted_up_to_the_limit_whatever_they_really_cost(cost):
    headroom, calls, was_tight = Headroom(), 0, False
    for _ in range(200):
        headroom.end_span(calls * cost, calls * CALL, False)
        for _ in range(2):
            assert was_tight or not headroom.is_full
            was_tight = headroom.is_tight
            calls += not headroom.is_full
            headroom.usual_cost = calls * CALL
    assert 0.49 < calls * cost < 0.54


def test_a_spike_refuses_nothing_and_room_returns_as_calls_end():
    headroom = running(70, 0.3)
    for _ in range(3):
        headroom.end_span(1, 70 * CALL, True)
    assert not headroom.is_full
    full = running(100, 0.51)
    assert full.is_full
    full.usual_cost -= 10 * CALL
    assert not full.is_full


def travel(trips, trips_s, sessions=FEW_SESSIONS, busy_share=0.1):
    for _ in range(8):
        for trip_s in trips_s:
            trips.answered(Pace(1, 0, 0, busy_share, {"echo": sessions}), 1 + trip_s)
        trips.end_span()
    return trips.is_strained


def test_a_standing_queue_strains_a_worker_and_distance_or_hiccups_do_not():
    trips = Trips()
    assert not travel(trips, [0.08])
    assert not travel(trips, [0.08, 0.3, 0.2, 0.5])
    assert travel(trips, [0.1, 0.11])
    assert not travel(trips, [0.1, 0.11], sessions=FEW_SESSIONS - 1)
    assert not travel(trips, [0.08])


def test_a_busy_worker_is_strained_before_it_falls_behind():
    assert travel(Trips(), [0.001], busy_share=0.75)


def test_a_trip_is_split_into_link_queue_and_model():
    trips = Trips()
    trips.answered(Pace(1, 0.25, 0.125, 0, {}), 1.5)
    # The worker had been held up since before this one was sent.
    trips.answered(Pace(1, 8, 0.125, 0, {}), 1.5)
    assert trips.end_span() == [(0.125, 0.25, 0.125), (0, 0.375, 0.125)]
