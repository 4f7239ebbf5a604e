"""Fingerprints, approvals and drift: on each database, and through a real server."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from antiphon.api.configuration import baselines, fingerprint
from antiphon.api.configuration.declared import SETTINGS
from antiphon.api.fleet import leases
from tests.api.client import eventually, failure, rest
from tests.databases import dump
from tests.server import running_server

ROOT = "/v1/organization"


def take(role="gateway", salt=b"salt", **settings):
    return fingerprint.take(role, {}, salt, {f"ANTIPHON_{k}": v for k, v in settings.items()})


def test_only_a_change_of_behaviour_changes_the_fields():
    base = take(WEBHOOK_ALLOW="10.1.0.0/16,127.0.0.1")
    spelled = {"WEBHOOK_ALLOW": " 10.1.0.0/16, 127.0.0.1\r\n", "BACKEND_TIMEOUT_S": "30.0"}
    assert take(**spelled, DATA_DIR="/other", DEVICE="cuda", REGION="eu") == base
    assert fingerprint.differences(base, take(BACKEND_TIMEOUT_S="5")) == [
        {"field": "ANTIPHON_BACKEND_TIMEOUT_S", "expected": "30", "actual": "5"},
        {"field": "ANTIPHON_WEBHOOK_ALLOW", "expected": "10.1.0.0/16,127.0.0.1", "actual": None},
    ]


def test_a_secret_is_compared_under_a_salt():
    assert take(API_KEY="a") == take(API_KEY="a") != take(API_KEY="a", salt=b"other")
    before = take(API_KEY="a", BACKEND_URL="http://me:a@gpu-1/v1,http://gpu-2/v1")
    after = take(API_KEY="b", BACKEND_URL="http://me:b@gpu-1/v1,http://gpu-2/v1")
    assert [change["actual"] for change in fingerprint.differences(before, after)] == [
        "(another secret)",
        "http://***@gpu-1/v1,http://gpu-2/v1 (other credentials)",
    ]


def test_whatever_is_named_like_a_secret_is_one():
    like = [one for name, one in SETTINGS.items() if name.endswith(("_key", "_secret", "_token"))]
    assert like and all(one.secret for one in like)


@given(st.text("@:/?,#%a"), st.sampled_from(["http://me:{}@host/v1", "https://host/v1?key={}"]))
def test_credentials_in_a_url_are_hidden_whatever_they_hold(middle, url):
    assert "Z" not in fingerprint.masked(SETTINGS["backend_url"], url.format(f"Z{middle}Z"))


@pytest.fixture
def start(database, monkeypatch):
    """Gives a worker with these settings a lease that outlasts the test."""
    monkeypatch.setattr(leases, "LEASE_S", 3_600)

    def start(name, capacity="4", **settings):
        lease = leases.Lease(name, "worker", "eu", "v1", f"{name}:1", "", "serving", {}, {})
        with monkeypatch.context() as patch:
            for variable, text in settings.items():
                patch.setenv(f"ANTIPHON_{variable}", text)
            lease = baselines.configured(database, lease, {"--capacity": capacity})
        assert leases.renew(database, [lease])
        return lease

    return start


def test_drift_is_shown_field_by_field_and_audited(database, start, run, antiphon):
    def statuses():
        return {one["id"]: one["status"] for one in baselines.processes(database)}

    start("cpu-1", LANGUAGE_MODEL_KEY="hunter2")
    start("gpu-1", "64", DEVICE="cuda", NATIVE_CACHE_BITS="8")
    assert statuses() == {"cpu-1": "unchecked", "gpu-1": "unchecked"}
    cpu = run("config approve cpu-1 --json --reason first")["id"]
    gpu = run("config approve gpu-1 --json")["id"]
    assert run("config approve gpu-1 --json")["processes"] == 1
    assert "approved" in run("config drift")

    odd = [
        start("cpu-2", LANGUAGE_MODEL_KEY="hunter3"),
        start("gpu-2", "64", DEVICE="CUDA", NATIVE_CACHE_BITS="16"),
    ]
    ours = {name: os.environ[f"ANTIPHON_{name}"] for name in ("DATA_DIR", "DATABASE_URL")}
    status, output = antiphon("config drift", **ours)
    assert status == 1
    assert output.splitlines()[-2:] == [
        "cpu-2 ANTIPHON_LANGUAGE_MODEL_KEY (secret) (another secret)",
        "gpu-2 ANTIPHON_NATIVE_CACHE_BITS 8 16",
    ]
    assert run("config show gpu-2 --json")["baseline"] == gpu

    entries = run("audit --json")["entries"][::-1]
    assert [(one["type"], one["target_id"]) for one in entries] == [
        ("baseline.approved", cpu),
        ("baseline.approved", gpu),
        ("configuration.drifted", "cpu-2"),
        ("configuration.drifted", "gpu-2"),
    ]
    given_out = json.dumps(
        [entries, run("config approved --json"), run("config show cpu-2 --json")]
    )
    assert odd[0].configuration["ANTIPHON_LANGUAGE_MODEL_KEY"]["digest"] not in given_out
    assert "hunter" not in given_out + str(dump(database))

    run("config approve gpu-2 --replace")
    leases.give_up(database, odd[:1])
    assert statuses() == {"cpu-1": "drifted", "gpu-1": "drifted", "gpu-2": "approved"}
    assert "No approved configuration" in run(f"config revoke {gpu}", fails=True)
    assert "Did you mean 'gpu-2'?" in run("config approve gpu2", fails=True)


def test_a_server_reports_its_own_and_only_an_operator_sees_them(tmp_path):
    env = {"ANTIPHON_OPERATOR_KEY": (key := "sk-antiphon-operator-of-the-test")}
    options = "--models", "echo", "--workers", 2, "--engine-version", "v1", "v2"
    with running_server(tmp_path, *options, env=env) as server:

        def processes():
            return rest(server, f"{ROOT}/configurations", key=key).json()["data"]

        gateway, first, second = eventually(lambda: len(found := processes()) == 3 and found)
        shown = rest(server, f"{ROOT}/configurations/{gateway['id']}", key=key).json()["fields"]
        assert shown["--media"] == "1" and shown["ANTIPHON_OPERATOR_KEY"] == "(secret)"

        made = rest(server, f"{ROOT}/baselines", "POST", key, json={"process": "worker-0"}).json()
        assert made["id"] == first["fingerprint"] != second["fingerprint"]
        assert [one["status"] for one in processes()] == ["unchecked", "approved", "drifted"]
        change = {"field": "--engine-version", "expected": "v1", "actual": "v2"}
        assert processes()[2]["differences"] == [change]

        routes = [("configurations", "GET"), ("configurations/worker-0", "GET")]
        routes += [
            ("baselines", "GET"),
            ("baselines", "POST"),
            (f"baselines/{made['id']}", "DELETE"),
        ]
        for path, method in routes:
            assert rest(server, f"{ROOT}/{path}", method).status_code == 403
            assert rest(server, f"{ROOT}/{path}", method, key="").status_code == 401
        for path in "configurations/nobody", "baselines/%00":
            method = "GET" if path.startswith("conf") else "DELETE"
            assert failure(rest(server, f"{ROOT}/{path}", method, key)) == (404, "not_found")
        assert rest(server, f"{ROOT}/baselines/{made['id']}", "DELETE", key).json()["deleted"]
        assert rest(server, f"{ROOT}/baselines", key=key).json()["data"] == []
