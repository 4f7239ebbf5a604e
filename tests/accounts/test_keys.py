import time
from argparse import ArgumentTypeError

import pytest

from antiphon.api.accounts import audit, client_secrets, keys, scopes
from antiphon.api.accounts.requests import KeyFields
from antiphon.api.cli import values
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store import database as store
from tests.databases import dump, opened


def test_an_operators_day(run, database):
    run("projects create shop --concurrent-sessions 10 --monthly-spend 49.50 --no-keep-transcripts")
    run("projects update shop --concurrent-sessions none --session-length 15m")
    shop = run("projects show shop --json")
    limits = {name: most for name, most in shop["limits"].items() if most}
    assert limits == {"session_seconds": 900, "monthly_spend_micros": 49_500_000}
    assert not shop["keep_transcripts"] and "49.50" in run("projects show shop")
    old = run("keys create --project shop --json --expires 30d --scopes", "Records:read, calls")
    assert old["scopes"] == ["calls", "records:read"]
    assert old["expires_at"] - old["created_at"] == pytest.approx(30 * 86_400, abs=1)
    new = run(f"keys rotate {old['id']} --json --overlap 1h")
    assert (new["scopes"], new["expires_at"] >= old["expires_at"]) == (old["scopes"], True)
    assert keys.find_caller(database, old["key"]) and keys.find_caller(database, new["key"])
    assert new["id"] in run(f"keys rotate {old['id']}", fails=True)
    freed = run(f"keys update {new['id']} --json --scopes all --expires never")
    assert freed["scopes"] is freed["expires_at"] is None
    assert "revoked" in run(f"keys revoke {old['key']}")
    assert not keys.find_caller(database, old["key"])
    admin = run("keys create --operator --json")
    assert admin["id"] in run("keys list --operator") and admin["id"] not in run("keys list")
    assert not keys.find_caller(database, admin["key"])
    run("projects archive shop")
    assert not keys.find_caller(database, new["key"])
    assert "archived" in run("keys create --project shop", fails=True)
    assert [one["type"] for one in run("audit --project shop --json")["entries"][::-1]] == [
        *(f"project.{verb}" for verb in ("created", "updated")),
        *(f"api_key.{verb}" for verb in ("created", "rotated", "updated", "revoked")),
        "project.archived",
    ]
    assert not any(one["key"] in str(dump(database)) + run("audit") for one in (old, new, admin))


def test_a_mistake_gets_one_line_that_names_it_and_makes_nothing(run):
    for line, cause in [
        ("keys create --project new --scopes read", "--scopes must be a list"),
        ("keys create --project new --expires 2001-01-01", "--expires is in the past"),
        ("keys create --project new --session-length 30h", "--session-length"),
        ("keys create --project a\udcffb", "printable"),
        ("keys create --operator --monthly-minutes 5", "no scopes or quotas"),
        ("keys revoke key_1", "no key 'key_1'"),
        ("keys revoke sk-antiphon-1", "not a key"),
        ("keys list --project shpo", "no project 'shpo'"),
        ("projects update shop", "Nothing to change"),
        ("projects create shop --retention-days 0", "--retention-days"),
    ]:
        [error] = run(line, fails=True).splitlines()
        assert cause in error
    assert run("projects list --json") == {"projects": []}


@pytest.mark.parametrize(
    ("read", "good", "bad"),
    [
        (
            values.duration_s,
            {"0": 0, "90s": 90, " 1h 30m": 5_400, "1.5 Hours": 5_400, "2W": 1_209_600},
            ["", "30", "1M", "1 month", "-5s", "1,5h", "1.500h", "1:30"],
        ),
        (
            values.micros,
            {"12": 12_000_000, "0.07 ": 70_000, "19.9": 19_900_000},
            ["1.000", "1,50", "$5", "1e3", "nan", "-1"],
        ),
        (values.count, {"0": 0, " 12 ": 12}, ["1,000", "1.000", "10k", "-1", "²"]),
        (
            values.expiry,
            {
                "Never": {"expires_at": None},
                "2030-01-31": {"expires_at": 1_896_048_000},
                "2030-01-31 01:00+01:00": {"expires_at": 1_896_048_000},
                "30 days": {"expires_in_seconds": 2_592_000},
            },
            ["01/02/2030", "2030-02-30", "1896048000", "tomorrow"],
        ),
    ],
)
def test_what_people_type_is_read_or_refused_and_never_guessed(read, good, bad):
    assert {text: read(text) for text in good} == good
    for text in bad:
        with pytest.raises(ArgumentTypeError, match="Write"):
            read(text)


def test_a_name_that_looks_the_same_is_the_same_project(run):
    names = ["Café 2", " Café\xa0 2\r", "Cafe\u0301 2"]
    made = [run("keys create --json --project", name) for name in names]
    assert {(one["project"], one["project_id"]) for one in made} == {
        (names[0], made[0]["project_id"])
    }


def test_a_mistyped_project_is_called_new_and_a_name_may_hold_joiners(run):
    name = "\U0001f469\u200d\U0001f4bb"
    assert f"'{name}' is new" in run("keys create --project", name)
    assert "is new" not in run("keys create --project", name)


def test_writing_includes_reading_and_nothing_else():
    for needed in *scopes.SCOPES, None:
        scopes.check(None, needed)
        if needed in ("tools:read", "tools:write"):
            scopes.check(["tools:write"], needed)
        else:
            with pytest.raises(ProtocolError):
                scopes.check(["tools:write"], needed)


def test_a_revoked_key_is_not_adopted_back_to_life(database):
    for project in keys.ensure_project(database, "default"), None:
        secret = keys.new_secret()
        keys.revoke(database, audit.CLI, keys.adopt_key(database, project, secret).id)
        assert keys.status(keys.adopt_key(database, project, secret), time.time()) == "revoked"
    with pytest.raises(store.StoreError, match="an operator's key"):
        keys.adopt_key(database, keys.ensure_project(database, "default"), secret)


def test_a_client_secret_expires_with_its_key(database, monkeypatch):
    project, now_s = keys.ensure_project(database, "shop"), time.time()
    keys.add_key(database, project, "key", fields=KeyFields(expires_in_seconds=60))
    value, row = client_secrets.create(database, keys.find_caller(database, "key"), {}, 600)
    assert client_secrets.find(database, value)
    monkeypatch.setattr(time, "time", lambda: now_s + 120)
    assert not client_secrets.find(database, value)
    assert not client_secrets.spend(database, row.session_id, "websocket")


def test_a_key_from_before_scopes_keeps_all_its_powers(databases):
    with databases.fresh(migrated=False) as url, opened(url) as database:
        store.migrate(engine := database.kw["bind"], "0003")
        with engine.begin() as old:
            old.exec_driver_sql("INSERT INTO projects VALUES ('proj_1', 'shop', 1)")
            row = f"'key_1', 'proj_1', '{keys.digest('old')}', '', false, 1, NULL"
            old.exec_driver_sql(f"INSERT INTO api_keys VALUES ({row})")
        store.migrate(engine)
        key = keys.find_key(database, "old")
        assert (key.scopes, key.limits, keys.status(key, time.time())) == (None, {}, "active")
