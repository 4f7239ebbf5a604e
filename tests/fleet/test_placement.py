"""Regions, shared slots and the shortlist, on a supplied clock."""

import random
from collections import Counter

import pytest

from antiphon.api.fleet import directory, leases
from antiphon.api.fleet.directory import Directory
from antiphon.api.fleet.placement import best
from antiphon.api.media.relay import Relay
from antiphon.inference.link import messages as link
from antiphon.inference.link.connection import LinkError


def lease(name, region="east", version="1", capacity=16, sessions=0, duty="serving"):
    about = region, version, f"{name}:8100", "tag", duty
    return leases.Lease(name, "worker", *about, {"echo": capacity}, {"echo": sessions})


def relay(name, distance=0, taken=0, duty="serving"):
    """Other gateways have `taken` that many of its four slots."""
    one = Relay(name, f"{name}:8100", "")
    one.distance = distance
    one.receive(link.Welcome(name, {"echo": link.ModelOffer(4, {})}, duty))
    one.receive(link.Load({"echo": taken}, duty))
    return one


def shortlist(workers, seed="gateway"):
    book = Directory(["east", "west"], ["echo"])
    book.take(workers, 0)
    return {one.worker_id: one.distance for one in book.shortlist(seed)}


@pytest.mark.parametrize(
    ("taken", "expected"),
    [((3, 2, 0, 0), "b"), ((3, 4, 0, 0), "a"), ((4, 4, 3, 0), "near"), ((4, 4, 4, 3), "far")],
)
def test_it_takes_the_least_busy_of_the_nearest_region_with_room(taken, expected):
    able = list(map(relay, ["a", "b", "near", "far"], [0, 0, 1, 2], taken, strict=True))
    assert best(able, "echo", (), None).worker_id == expected


def test_a_refusal_moves_on_but_not_through_every_full_worker():
    stale, full, spare = relay("stale"), relay("full", taken=4), relay("spare", 1)
    assert best([stale, full, spare], "echo", {stale}, None) is spare
    assert best([stale, full], "echo", {stale}, None) is None
    # A slot may have come free since it last said.
    assert best([full], "echo", (), None) is full


def test_a_draining_worker_gives_way_to_another_region():
    able = [relay("leaving", duty="draining"), relay("spare", 1, taken=3)]
    assert best(able, "echo", (), None).worker_id == "spare"


def test_an_address_that_has_gone_to_another_worker_is_not_used():
    with pytest.raises(LinkError, match="belongs to new"):
        relay("old").receive(link.Welcome("new", {}))


@pytest.mark.parametrize("seed", range(5))
def test_a_shortlist_is_bounded_and_has_room_wherever_the_fleet_does(seed):
    draw = random.Random(seed)
    kinds = [("east", "1")] * 90 + [("west", "1")] * 9 + [("east", "2")]
    workers = {
        str(n): lease(
            str(n), *draw.choice(kinds), 2, draw.choices([0, 2], [1, 10 ** (seed % 3)])[0]
        )
        for n in range(1_000)
    }
    chosen = shortlist(list(workers.values()))
    assert len(chosen) <= 3 * directory.MOST_WORKERS
    assert all(chosen[key] == (workers[key].region == "west") for key in chosen)

    def with_room(keys):
        return {
            (workers[key].region, workers[key].version) for key in keys if workers[key].free("echo")
        }

    assert with_room(chosen) == with_room(workers)


def test_gateways_spread_over_the_fleet_and_keep_their_workers():
    workers = [lease(str(n)) for n in range(100)]
    uses = Counter(key for n in range(100) for key in shortlist(workers, f"gateway-{n}"))
    assert len(uses) > 95 and max(uses.values()) <= 3 * directory.LEAST_WORKERS
    assert len(shortlist(workers).keys() - shortlist([*workers, lease("new")]).keys()) <= 1


def test_after_an_outage_workers_have_time_to_renew():
    book, back, gone = Directory(["east"], ["echo"]), lease("back"), lease("gone")

    def listed(live, now_s):
        book.take(live, now_s)
        return {one.worker_id for one in book.shortlist("")}

    assert listed([back, gone, lease("early")], 0) > listed([back, gone], 1)
    for second in range(directory.RECOVERY_S):
        assert listed([back] if second > 3 else [], 600 + second) == {"back", "gone"}
    assert listed([back], 600 + directory.RECOVERY_S) == {"back"}


def test_renewals_after_an_outage_are_spread_out():
    draw, first_s = random.Random(0), []
    for _ in range(1_000):
        now_s, failures = draw.random(), 0
        while now_s < 30:
            now_s += leases.pause_s(failures := failures + 1, draw)
        first_s.append(now_s - 30)
    assert max(first_s) < directory.RECOVERY_S
    # In any tenth of a second, fewer than renew on an ordinary day.
    assert max(Counter(int(10 * one) for one in first_s).values()) < 100 / leases.RENEW_S
