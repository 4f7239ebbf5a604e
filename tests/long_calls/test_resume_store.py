"""Who has a resumable session, as each database settles it."""

import pytest

from antiphon.api.accounts import keys
from antiphon.api.conversation.journal import Caller, Checkpoint, Metered, Page, Started
from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.records import checkpoints, erasure
from antiphon.api.store.sessions import Owner, close_orphans, store_pages
from antiphon.inference.link.entries import Setup
from tests.databases import dump

NOW_S = 1_800_000_000
FIRST, SECOND = Owner("first", "media-1", "boot"), Owner("second", "media-1", "boot")
UNTIL_MS = 1000 * (NOW_S + 30)


def checkpoint(**parts):
    return Checkpoint("digest", parts, NOW_S, NOW_S + 30, released=False)


def store(database, owner, first, *entries, epoch=0):
    return store_pages(database, owner, [Page("live_1", first, list(entries), epoch)], BOOKKEEPERS)


def row(database):
    return checkpoints.find(database, "live_1")[0]


@pytest.fixture(autouse=True)
def running(database):
    caller = Caller(keys.ensure_project(database, "shop").id, None)
    started = Started(caller, Setup("echo", ""), {"model": "echo"}, NOW_S)
    store(database, FIRST, 0, started, checkpoint(a=b"1", b=b"2", c=b"\0"), Metered(3))
    store(database, FIRST, 3, checkpoint(a=b"3", b=None))


def test_one_claim_wins_and_the_last_owner_is_fenced_off(database):
    seen = row(database)
    claim = checkpoints.claim(database, seen, SECOND, 1000 * NOW_S)
    assert claim.parts == {"a": b"3", "c": b"\0"} and claim.row.journal_end == 4
    assert checkpoints.claim(database, seen, FIRST, 1000 * NOW_S) is None
    assert store(database, FIRST, 4, Metered(9)) == {"live_1": 0}
    assert store(database, SECOND, 4, Metered(4), epoch=1) == {}
    assert (row(database).usage_s, row(database).gateway_id) == (4, "second")


def test_a_dead_process_leaves_the_session_until_its_grace_is_over(database):
    close_orphans(database, Owner("first", "media-1", "later"), ["media-1"], BOOKKEEPERS)
    assert not checkpoints.lapsed(database, "first", UNTIL_MS, judges=True)
    [seen] = checkpoints.lapsed(database, "first", UNTIL_MS + 1, judges=False)
    for _ in range(2):
        assert checkpoints.end(database, seen, "connection_lost", NOW_S + 31, BOOKKEEPERS)
    tables = dump(database)
    assert [entry["seconds"] for entry in tables["ledger"]] == [3]
    assert tables["resumes"] == tables["checkpoint_parts"] == []
    assert checkpoints.claim(database, row(database), SECOND, UNTIL_MS) is None


def test_only_another_gateway_takes_a_silent_one_for_dead(database):
    late_ms = UNTIL_MS + checkpoints.DEAD_AFTER_MS + 1
    assert not checkpoints.lapsed(database, "second", late_ms - 1, judges=True)
    assert not checkpoints.lapsed(database, "second", late_ms, judges=False)
    assert not checkpoints.lapsed(database, "first", late_ms, judges=True)
    [seen] = checkpoints.lapsed(database, "second", late_ms, judges=True)
    store(database, FIRST, 4, Metered(4))
    assert not checkpoints.end(database, seen, "connection_lost", NOW_S, BOOKKEEPERS)


def test_retention_removes_a_checkpoint_for_good(database):
    assert erasure.delete_expired(database, NOW_S + 31 * erasure.DAY_S) == 1
    store(database, FIRST, 4, checkpoint(a=b"4"))
    assert dump(database)["checkpoint_parts"] == []
    assert checkpoints.claim(database, row(database), SECOND, 1000 * NOW_S) is None
