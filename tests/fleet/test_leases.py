"""Leases, and what becomes of a gateway's sessions once its own has run out."""

import pytest
from sqlalchemy import text, update

from antiphon.api.accounts import keys
from antiphon.api.conversation.journal import Caller, Checkpoint, Metered, Page, Started
from antiphon.api.fleet import estate, leases
from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.records.checkpoints import DEAD_AFTER_MS
from antiphon.api.store.database import StoreError, join_database
from antiphon.api.store.fleet_tables import LeaseRow
from antiphon.api.store.sessions import Owner, store_pages
from antiphon.inference.link.entries import Setup
from tests.databases import dump

WORKER = leases.Lease("one", "worker", "east", "1", "host:1", "tag", "serving", {"echo": 2}, {})
FLEET = {"DATABASE_URL": "postgresql://127.0.0.1/none", "LINK_SECRET": "s" * 32}


def age(database, member_id, ms):
    with database.begin() as db:
        expiry = leases.now_ms(db) - ms
        db.execute(update(LeaseRow).filter_by(id=member_id).values(expires_unix_ms=expiry))


@pytest.fixture(autouse=True)
def long_leases(monkeypatch):
    monkeypatch.setattr(leases, "LEASE_S", 600)


def test_an_id_has_one_holder_until_its_lease_runs_out(database):
    rival = WORKER._replace(address="host:2")
    assert leases.renew(database, [WORKER]) and not leases.renew(database, [rival])
    leases.give_up(database, [rival])
    assert leases.shared_workers(database, ["east"]) == [WORKER]
    assert leases.shared_workers(database, ["west"]) == []
    age(database, "one", 1)
    assert leases.find(database, "worker", "one") is None
    assert leases.renew(database, [rival]) and not leases.renew(database, [WORKER])


def test_the_workers_of_one_machine_are_not_the_fleets(database):
    assert leases.renew(database, [WORKER._replace(private_to=one) for one in "ab"])
    assert leases.shared_workers(database, ["east"]) == []
    assert [one["gateway"] for one in leases.describe(database, "worker")] == ["a", "b"]


def test_a_dead_gateways_sessions_are_closed_and_billed_once(database):
    caller = Caller(keys.ensure_project(database, "shop").id, None)
    started = Started(caller, Setup("echo", ""), {"model": "echo", "store": True}, 1_800_000_000)
    resumable = Checkpoint("digest", {}, 0, 2**32, released=False)

    def store(gateway_id, session_id, first, *entries):
        page = Page(session_id, first, list(entries), 0)
        return store_pages(database, Owner(gateway_id, "media-0", "boot"), [page], BOOKKEEPERS)

    for name in "dead", "late":
        leases.renew(database, [WORKER._replace(id=name, role="gateway")])
        store(name, f"live_{name}", 0, started, Metered(7))
    store("dead", "live_resumable", 0, started, resumable)
    age(database, "dead", DEAD_AFTER_MS + 1)
    age(database, "late", 1)
    assert [estate.settle(database), estate.settle(database)] == [1, 0]
    tables = dump(database)
    assert [row["close_reason"] for row in tables["sessions"]] == ["connection_lost", None, None]
    assert sum(entry["seconds"] for entry in tables["ledger"]) >= 7
    # If it does come back, it is told to let the call go.
    assert store("dead", "live_dead", 2, Metered(9)) == {"live_dead": 0}
    assert dump(database)["ledger"] == tables["ledger"]

    age(database, "dead", estate.FORGOTTEN_AFTER_MS + 1)
    estate.settle(database)
    tables = dump(database)
    assert [row["id"] for row in tables["leases"]] == ["late"]
    assert [row["recording"] for row in tables["sessions"]] == ["failed", "pending", "failed"]


@pytest.mark.parametrize(
    ("revision", "fault"), [("0007", "antiphon migrate"), ("9999", "newer than this program")]
)
def test_a_role_leaves_the_schema_alone(database, revision, fault):
    with database.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = :it"), {"it": revision})
    with pytest.raises(StoreError, match=fault):
        join_database()


@pytest.mark.parametrize(
    ("line", "settings", "fault"),
    [
        ("worker", {}, "ANTIPHON_DATABASE_URL"),
        ("worker", FLEET | {"LINK_SECRET": "short"}, "ANTIPHON_LINK_SECRET"),
        ("gateway", FLEET, "ANTIPHON_ENCRYPTION_KEY"),
        ("worker --address 0.0.0.0", FLEET, "not a HOST or HOST:PORT"),
        ("worker --address http://host:1", FLEET, "not a HOST or HOST:PORT"),
        ("gateway --spill east,west", FLEET, "'east,west' must be"),
    ],
)
def test_a_role_names_what_it_lacks(antiphon, line, settings, fault):
    status, said = antiphon(line, **settings)
    assert status and fault in said
