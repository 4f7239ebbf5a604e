"""The schema, on both databases."""

import subprocess
import sys
from hashlib import sha256

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, inspect, select, text

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing import ledger, usage
from antiphon.api.records.erasure import DAY_S, delete_expired
from antiphon.api.store.database import StoreError, alembic_config, migrate, open_database
from antiphon.api.store.sessions import find_session
from antiphon.api.store.tables import Base, Project
from tests.databases import dump, opened

# 2026-12-31 23:00 UTC.
THEN = 1_798_758_000
_OWNED = {"project_id": "proj_1"}
_SESSION = _OWNED | {"engine": "echo", "gateway_id": "g", "media_id": "m", "media_boot_id": "b"}
_SESSION |= {"journal_end": 9, "settings": {"antiphon": {"metadata": {"note": "<b>\0"}}}}
# A row or more for each table that a release has had.
OLD_ROWS = {
    "projects": [{"id": "proj_1", "name": "shop", "created_at": THEN}],
    "api_keys": [
        _OWNED
        | {"id": name, "sha256": sha256(name.encode()).hexdigest(), "hint": name[-4:]}
        | {"adopted": False, "created_at": THEN, "revoked_at": revoked_at}
        for name, revoked_at in [("key_good", None), ("key_revoked", THEN)]
    ],
    "sessions": [
        _SESSION
        | {"id": "live_1", "key_id": "key_good", "usage_s": 70, "created_at": THEN}
        | {"closed_at": THEN + 70, "close_reason": "close_requested"},
        _SESSION | {"id": "live_2", "key_id": None, "usage_s": 5, "created_at": THEN + 7_200},
        _SESSION | {"id": "live_3", "key_id": None, "usage_s": 0, "created_at": THEN},
    ],
    "client_secrets": [
        _OWNED
        | {"session_id": "live_4", "sha256": "0", "key_id": "key_good"}
        | {"config": {"model": "echo"}, "expires_at": THEN}
    ],
    "tools": [
        _OWNED
        | {"id": "tool_1", "name": "book", "description": "Books.", "parameters": {}}
        | {"url": "https://tools.test", "read_only": True, "idempotent": False}
        | {"timeout_ms": 1, "result_timeout_ms": 2, "sealed_secret": "x"}
        | {"created_at": THEN, "updated_at": THEN}
    ],
    "tool_calls": [
        _OWNED
        | {"id": "call_1", "session_id": "live_1", "tool_id": "tool_1", "name": "book"}
        | {"status": "completed", "attempts": 1, "kept": True, "arguments": "{}", "output": "1"}
        | {"created_unix_ms": THEN * 1000, "deadline_unix_ms": THEN * 1000}
    ],
}


def test_migrations_match_the_models_and_can_be_undone(database):
    with database.kw["bind"].begin() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        tables = inspect(connection)
        for name, table in Base.metadata.tables.items():
            # Alembic compares no primary keys.
            columns = tables.get_pk_constraint(name)["constrained_columns"]
            assert columns == [column.name for column in table.primary_key]
        config = alembic_config()
        config.attributes["connection"] = connection
        command.downgrade(config, "base")
        assert inspect(connection).get_table_names() == ["alembic_version"]


@pytest.mark.parametrize("revision", ["0002", "0003"])
def test_a_filled_database_is_kept_whole(databases, revision):
    with databases.fresh(migrated=False) as url, opened(url) as database:
        migrate(engine := database.kw["bind"], revision)
        (schema := MetaData()).reflect(engine)
        with database.begin() as db:
            for table in schema.sorted_tables:
                for row in OLD_ROWS.get(table.name, ()):
                    db.execute(table.insert(), row)
        before = dump(database)
        assert all(before.values())
        migrate(engine)
        assert delete_expired(database, THEN + 365 * DAY_S) == 0
        after = dump(database)
        for name in before.keys() - {"alembic_version"}:
            kept = [{column: row[column] for column in before[name][0]} for row in after[name]]
            assert kept == before[name]
        assert keys.find_caller(database, "key_good").project_id == "proj_1"
        assert keys.find_caller(database, "key_revoked") is None
        days = usage.summarise(database, {"start": "2026-12-01"}, THEN + 7_200)["data"]
        assert [(day["day"], day["seconds"], day["amount_micros"]) for day in days] == [
            ("2026-12-31", 70, 0),
            ("2027-01-01", 5, 0),
        ]
        # The call that was running goes on from where the migration found it.
        (running := find_session(database, "live_2")).usage_s = 8
        with database.begin() as db:
            ledger.charge(db, running, [], THEN + 7_208)
            assert ledger.month_to_date(db, "proj_1", None, THEN + 7_208).seconds == 8


def test_gateways_that_start_together_take_turns_to_migrate(postgres):
    postgres.execute("CREATE DATABASE together")
    program = (
        "from antiphon.api.store.database import connect, migrate; print(flush=True);"
        "migrate(connect(input()))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with (
        subprocess.Popen([sys.executable, "-c", program], **pipes) as one,
        subprocess.Popen([sys.executable, "-c", program], **pipes) as other,
    ):
        assert one.stdout.readline() and other.stdout.readline()
        for gateway in one, other:
            print(postgres.url("together"), file=gateway.stdin)
    assert (one.returncode, other.returncode) == (0, 0)


def test_a_newer_database_is_refused_untouched(database):
    keys.ensure_project(database, "shop")
    with database.begin() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
        db.execute(text("DROP TABLE tool_calls"))
    before = dump(database)
    with pytest.raises(StoreError, match=r"newer than this program.*9999"):
        open_database()
    assert dump(database) == before


def test_text_that_postgresql_cannot_hold_is_stored_alike_on_both(database):
    with database.begin() as db:
        db.add(Project(id="proj_1", name=(name := "a\0b\ud800 <b> -->"), created_at=THEN))
        assert db.scalar(select(Project.id).filter_by(name=name)) == "proj_1"
    assert dump(database)["projects"][0]["name"] == "a\ufffdb\ufffd <b> -->"


@pytest.mark.parametrize(
    ("url", "cause"),
    [("mysql://localhost/antiphon", "only sqlite and postgresql"), ("nonsense", "parse")],
)
def test_a_url_that_cannot_serve_is_named(tmp_path, monkeypatch, url, cause):
    monkeypatch.setenv("ANTIPHON_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("ANTIPHON_DATABASE_URL", url)
    with pytest.raises(StoreError, match=f"{cause}.*ANTIPHON_DATABASE_URL"):
        open_database()


def test_the_short_scheme_works_and_an_error_shows_no_password(postgres, tmp_path, monkeypatch):
    url = postgres.url("absent").replace("postgresql://antiphon", "postgres://antiphon:hunter2")
    monkeypatch.setenv("ANTIPHON_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("ANTIPHON_DATABASE_URL", url)
    with pytest.raises(StoreError, match='database "absent" does not exist') as refusal:
        open_database()
    assert "hunter2" not in str(refusal.value)
