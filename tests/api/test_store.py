import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.accounts import keys
from antiphon.api.conversation.journal import Caller, Ended, Journal, Metered, Page, Started
from antiphon.api.conversation.outbox import Outbox
from antiphon.api.store.database import StoreError
from antiphon.api.store.sessions import Owner, close_orphans, find_session, store_pages
from antiphon.inference.link.entries import Context, Setup
from tests.databases import dump

OWNER = Owner("gateway_1", "media-0", "boot_1")


@pytest.fixture
def project(database):
    return keys.ensure_project(database, "shop")


def started(project):
    return Started(Caller(project.id, None), Setup("echo", ""), {"model": "echo"}, 1_000.0)


def test_a_key_finds_its_project_and_is_stored_only_as_a_hash(database, project):
    secret = keys.new_secret()
    key = keys.add_key(database, project, secret)
    assert keys.ensure_project(database, "shop").id == project.id
    assert keys.find_caller(database, secret) == Caller(project.id, key.id)
    assert keys.find_caller(database, secret + "0") is None
    assert secret not in str(dump(database))


def test_adopting_a_key_retires_the_one_adopted_before(database, project):
    keys.add_key(database, project, "made")
    for current, retired in ("one", "two"), ("two", "one"), ("one", "two"), ("one", "two"):
        keys.adopt_key(database, project, current)
        assert keys.find_caller(database, current) and keys.find_caller(database, "made")
        assert not keys.find_caller(database, retired)
    with pytest.raises(StoreError, match="another project"):
        keys.adopt_key(database, keys.ensure_project(database, "other"), "made")


def test_entries_that_come_twice_change_nothing(database, project):
    early = Page("live_1", 0, [started(project), Metered(1)])
    late = Page("live_1", 1, [Metered(1), Metered(2), Ended("close_requested", 3, 1_002.5)])
    for page in early, early, late, early:
        store_pages(database, OWNER, [page])
    row = find_session(database, "live_1")
    assert (row.usage_s, row.closed_at, row.close_reason) == (3, 1_002, "close_requested")


def test_only_the_sessions_of_our_own_dead_media_processes_are_closed(database, project):
    owners = {
        "alive": OWNER,
        "sibling": Owner("gateway_1", "media-1", "boot_2"),
        "elsewhere": Owner("gateway_2", "media-0", "boot_3"),
        "replaced": Owner("gateway_1", "media-0", "boot_0"),
        "removed": Owner("gateway_1", "media-2", "boot_4"),
    }
    for name, owner in owners.items():
        store_pages(database, owner, [Page(name, 0, [started(project), Metered(7)])])
    close_orphans(database, OWNER, ["media-0", "media-1"])
    closed_at = [find_session(database, name).closed_at for name in owners]
    assert closed_at == [None, None, None, 1_007, 1_007]


@given(st.lists(st.integers(0, 150), min_size=1, max_size=6), st.lists(st.booleans(), max_size=12))
def test_the_outbox_offers_every_entry_until_it_is_acknowledged(lengths, api_dies):
    outbox, journals, stored = Outbox(), [], {}
    for number, length in enumerate(lengths):
        journals.append(journal := Journal(f"live_{number}"))
        for n in range(length):
            journal.add(Context("thinking", f"{n}" * 500))
        journal.add(Ended("expired", 1, 0))
        outbox.add(journal)
    written = {journal.session_id: journal.entries.copy() for journal in journals}
    while pages := outbox.pages():
        for page in pages:
            have = stored.setdefault(page.session_id, [])
            assert page.first <= len(have)
            have[page.first :] = page.entries
        if not (api_dies and api_dies.pop()):
            outbox.acknowledge({page.session_id: page.end for page in pages})
    assert stored == written and not any(journal.entries for journal in journals)
    assert len(outbox) == 0
