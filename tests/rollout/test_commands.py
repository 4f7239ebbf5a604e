"""Switches, pins, ramps and shadow runs as they are stored, on both databases."""

import time
from argparse import ArgumentTypeError
from concurrent.futures import ThreadPoolExecutor

import pytest

from antiphon.api.cli.trials import percents
from antiphon.api.fleet import leases
from antiphon.api.fleet.rollout.orders import Mirror, Plan, Share
from antiphon.api.fleet.rollout.steward import read_orders, store_evidence
from antiphon.api.fleet.rollout.tally import Evidence, Tally


@pytest.fixture
def up(database, monkeypatch):
    """Gives one more worker a lease."""

    def up(name, version, region="north", duty="serving", engine="echo", sessions=0, lease_s=3_600):
        monkeypatch.setattr(leases, "LEASE_S", lease_s)
        about = region, version, name, "", duty, {engine: 8}, {engine: sessions}
        assert leases.renew(database, [leases.Lease(name, "worker", *about)])

    up("old-1", "v1")
    up("new-1", "v2", region="south")
    return up


@pytest.fixture
def run(run, up):
    return run


def trail(run):
    entries = reversed(run("audit --json")["entries"])
    return [f"{one['actor']} {one['type']}" for one in entries]


def deliver(database, news, now_s):
    while not store_evidence(database, news, now_s):
        time.sleep(0.001)


def test_switches_are_stored_as_the_processes_know_them_and_audited_once(
    run, database, monkeypatch
):
    monkeypatch.setenv("ANTIPHON_BACKEND_URL", "http://llm.test:8080/v1")
    for kind, name in [
        ("Engine", "Echo@v2"),
        ("worker", " new-1\u00a0"),
        ("region", "south"),
        ("feature", "Instant Connect"),
        ("backend", "http://me:hunter2@LLM.test:8080/v1/"),
    ]:
        assert "is now off" in run("switch off", kind, name, "--reason", "Garbled <audio>")
    assert "off already" in run("switch off backend llm.test:8080")
    assert read_orders(database).off == {
        ("engine", "echo@v2"),
        ("worker", "new-1"),
        ("region", "south"),
        ("feature", "instant_connect"),
        ("backend", "llm.test:8080"),
    }
    assert "Garbled <audio>" in run("switch list") and "hunter2" not in run("audit")
    assert "is now on" in run("switch on feature instant-connect")
    assert "on already" in run("switch on feature instant-connect")
    assert trail(run) == ["cli switch.turned_off"] * 5 + ["cli switch.turned_on"]


def test_a_misspelt_switch_is_refused_as_it_would_stop_nothing(run, database):
    for line, hint in [
        ("off worker new-7", "Did you mean 'new-1'?"),
        ("off region suoth", "Did you mean 'south'?"),
        ("off engine ecco", "Did you mean 'echo'?"),
        ("off engine echo@v9", "use force"),
        ("off feature speed --force", "Did you mean 'sped'?"),
        ("off backend http://[", "no backend's URL"),
        ("on worker new-7", "Did you mean 'new-1'?"),
    ]:
        assert hint in run(f"switch {line}", fails=True)
    assert not read_orders(database).off and not trail(run)
    run("switch off worker gone-1 --force")
    assert "is now on" in run("switch on worker gone-1")


def test_a_ramp_needs_a_healthy_candidate_and_one_healthy_baseline(run, up):
    up("leaving", "v3", duty="draining")
    up("lapsed", "v4", lease_s=-1)
    up("other", "v5", engine="antiphon-native")
    run("switch off region south")
    for version in "v2", "v3", "v4", "v5", "v6":
        refusal = run(f"rollout start echo {version}", fails=True)
        assert "No healthy worker" in refusal and "Healthy versions: v1." in refusal
    assert "no baseline" in run("rollout start echo v1", fails=True)
    run("switch on region south")
    up("older", "v0")
    assert "Pin the one" in run("rollout start echo v2", fails=True)
    run("rollout pin echo v0")
    assert "already" in run("rollout start echo v0", fails=True)
    run("switch off worker older")
    assert "nothing to roll back to" in run("rollout start echo v2", fails=True)
    for options, cause in [("--stages 50,10", "must rise"), ("--stages 100", "below 100")]:
        assert cause in run(f"rollout start echo v2 {options}", fails=True)
    assert run("rollout list --json")["rollouts"] == []


def test_an_operator_steps_a_ramp_back_and_then_through(run, database):
    first = run("rollout start echo v2 --stages 0.5%,25 --hold 1h --reply-ms 80 --json")
    assert (first["stages"], first["hold_s"]) == ([0.5, 25, 100], 3_600)
    assert first["margins"] == {"late_percent": 1, "error_percent": 2, "reply_ms": 80}
    assert read_orders(database).plans == {"echo": Plan("v1", None, Share(first["id"], "v2", 0.5))}
    for line in "rollout start echo v2", "rollout pin echo v2", "rollout unpin echo":
        assert first["id"] in run(line, fails=True)
    assert "serves the callers" in run("shadow start echo v2", fails=True)
    assert "paused" in run("rollout pause echo") and "running" in run("rollout resume echo")
    assert "It mumbles" in run("rollout rollback echo --reason", "It mumbles")
    assert read_orders(database).plans == {"echo": Plan("v1", "v2")}
    assert "has ended" in run("rollout advance echo", fails=True)
    run("rollout start echo v2 --stages 50")
    assert [run("rollout advance echo --json")["status"] for _ in "12"] == ["running", "completed"]
    assert read_orders(database).plans == {"echo": Plan("v2")}
    assert run(f"rollout show {first['id']} --json")["cause"] == "operator"
    run("rollout unpin echo")
    steps = "started", "paused", "resumed", "rolled_back", "started", "advanced", "completed"
    assert trail(run) == [
        "cli engine.pinned",
        *(f"cli rollout.{step}" for step in steps),
        "cli engine.unpinned",
    ]


def test_gateways_pool_their_evidence_and_take_each_step_once(run, database):
    ramp = run("rollout start echo v2 --stages 10,50 --hold 60s --min-sessions 16 --json")

    def from_each_gateway(candidate, after_s):
        news = {ramp["id"]: Evidence(Tally(9, 450), candidate)}
        with ThreadPoolExecutor(8) as pool:
            list(
                pool.map(lambda _: deliver(database, news, ramp["created_at"] + after_s), range(8))
            )
        return run("rollout show echo --json")

    # No gateway's own sessions would be enough, for either step.
    assert from_each_gateway(Tally(1, 50), 61)["percent"] == 10
    shown = from_each_gateway(Tally(1, 50), 62)
    assert (shown["percent"], shown["report"]["baseline"]["frames"]) == (50, 16 * 450)
    shown = from_each_gateway(Tally(1, 50, errors=1), 63)
    assert (shown["status"], shown["cause"]) == ("rolled_back", "errors")
    assert trail(run)[2:] == ["server rollout.advanced", "server rollout.rolled_back"]
    assert read_orders(database).plans == {"echo": Plan("v1", "v2")}


def test_a_shadow_run_keeps_its_report_and_leaves_out_projects_that_opt_out(run, database):
    willing = run("projects create shop --json")["id"]
    private = run("projects create clinic --no-allow-shadows --json")["id"]
    started = run("shadow start echo v2 --percent 25 --json")
    orders = read_orders(database, [willing, private])
    assert orders.mirrors == {"echo": Mirror(started["id"], "echo", "v2", 25)}
    assert (orders.consenting, orders.plans) == ({willing}, {"echo": Plan("v1")})
    for line in "shadow start echo v2", "rollout start echo v2", "rollout pin echo v2":
        assert started["id"] in run(line, fails=True)
    news = Evidence(Tally(5, 500, 0, 0, {400: 10}), Tally(5, 500, 50, 0, {900: 10}), shed=1)
    for _ in range(2):
        deliver(database, {started["id"]: news}, None)
    run("shadow stop echo")
    printed = run("shadow report echo")
    assert "10.0% of the candidate's frames" in printed and "room: 2" in printed
    assert "replied in 900 ms at p50, and the baseline in 400 ms" in printed
    assert not read_orders(database).mirrors
    assert trail(run)[-2:] == ["cli shadow_run.started", "cli shadow_run.stopped"]


def test_a_shadow_run_takes_no_workers_that_callers_depend_on(run, up):
    up("native-1", "v2", engine="antiphon-native", sessions=1)
    assert "antiphon-native" in run("shadow start echo v2", fails=True)
    up("native-2", "v3", engine="antiphon-native")
    assert "Pin the one" in run(
        "shadow start echo v3 --candidate-engine antiphon-native", fails=True
    )
    run("rollout pin echo v1")
    assert "running" in run("shadow start echo v3 --candidate-engine antiphon-native")


def test_stages_are_read_as_people_type_them():
    assert percents("1, 10 %;50% 100") == percents("1,10,50,100,") == [1, 10, 50, 100]
    with pytest.raises(ArgumentTypeError, match="no percentage"):
        percents("ten")
