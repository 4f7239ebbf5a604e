"""The chart, as the real Helm renders it."""

import re

import pytest
from sqlalchemy import text

from antiphon.api.fleet import leases
from tests.databases import opened
from tests.deploy.chart import VALUES, helm, launched, pod_of, render


@pytest.mark.parametrize("case", VALUES)
def test_helm_finds_no_fault(case):
    done = helm("lint", "--strict", values=VALUES[case])
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("case", VALUES)
def test_antiphon_accepts_each_command_and_variable(case, antiphon, monkeypatch):
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.setenv(name, "of-the-bucket")
    rendered = render(VALUES[case])
    workloads = [one for (kind, _), one in rendered.items() if kind in ("Deployment", "Job")]
    assert len(workloads) >= 3
    for pod in map(pod_of, workloads):
        (container,) = pod["containers"]
        args, env = launched(container)
        # The first container writes this file.
        file = '[gateway]\nadvertise = ["203.0.113.7"]' if "initContainers" in pod else None
        line = " ".join(args).replace("--config=/data/advertise.toml", "")
        ours = {name[9:]: value for name, value in env.items() if name.startswith("ANTIPHON_")}
        checking = "" if args == ["migrate"] else "config check "
        status, output = antiphon(checking + line, file, **ours)
        assert status == 0, output
        # Each port that the pod declares is one that the command opens.
        opens = set(map(int, re.findall(r"port=(\d+)", line)))
        ports = [
            one for one in container.get("ports", ()) if not re.match("media-[1-9]", one["name"])
        ]
        assert {one["containerPort"] for one in ports} == opens
        if grace := re.search(r"--stop-grace=(\d+)", line):
            assert pod["terminationGracePeriodSeconds"] >= int(grace[1]) + 15


def test_values_reach_the_pods():
    rendered = render(VALUES["the rest"])
    (gateway,) = pod_of(rendered["Deployment", "gateway"])["containers"]
    assert [one["hostPort"] for one in gateway["ports"][2:]] == [40000, 40001, 40002]
    env = launched(gateway)[1]
    assert env["ANTIPHON_BACKEND_MODELS"] == '{"gpt-*":"a$(POD_IP)$$b"}'
    assert env["ANTIPHON_WEBHOOK_ALLOW"] == "10.1.0.0/16,10.2.0.0/16"

    (gpu,) = pod_of(rendered["Deployment", "worker-fixed"])["containers"]
    assert gpu["image"] == "antiphon:1.2-cuda"
    assert gpu["resources"]["limits"] == {"nvidia.com/gpu": 1}
    assert "ANTIPHON_ENCRYPTION_KEY" not in launched(gpu)[1]

    def named(wanted):
        return {name for kind, name in rendered if kind == wanted}

    assert named("Deployment") == {"gateway", "worker-echo", "worker-fixed"}
    assert named("PodDisruptionBudget") == named("Deployment")
    assert named("ScaledObject") == {"worker-echo"}
    # Or each upgrade would undo what KEDA had done.
    assert "replicas" not in rendered["Deployment", "worker-echo"]["spec"]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("gateway: {replica: 3}", "replica"),
        ("workers: {gpu: {gpu: 1}}", "/workers/gpu"),
        ("workers: {gpu: {models: [antiphon-native]}}", "gateway.models must list"),
        ("ingress: {enabled: true}", "ingress.host"),
        ("region: eu'west", "region"),
    ],
)
def test_a_wrong_value_is_named(values, named):
    done = helm("template", "antiphon", values=values)
    assert done.returncode == 1
    assert named in done.stderr


@pytest.mark.parametrize("databases", ["postgresql"], indirect=True)
def test_the_scalers_query_counts_the_slots_that_its_pool_needs(database_url):
    (trigger,) = render(VALUES["the rest"])["ScaledObject", "worker-echo"]["spec"]["triggers"]
    assert trigger["metadata"]["targetQueryValue"] == "10"

    def worker(name, sessions, slots=10, duty="serving", region="1"):
        pod = f"antiphon-worker-{name}-5d9c7b8f64-x{sessions}"
        load = {"echo": slots}, {"echo": sessions}
        return leases.Lease(pod, "worker", region, "v2", "10.0.0.9:8100", "", duty, *load)

    with opened(database_url) as database:

        def needed(*more):
            for lease in more:
                assert leases.renew(database, [lease])
            with database.begin() as db:
                db.execute(text("UPDATE leases SET expires_unix_ms = expires_unix_ms + 1e9"))
                return db.scalar(text(trigger["metadata"]["query"]))

        assert needed() == 4
        assert needed(worker("echo", 9), worker("echo", 7)) == 4 + 16
        assert needed(worker("echo-2", 5), worker("echo", 6, region="2")) == 4 + 16
        assert needed(worker("echo", 3, duty="draining")) == 4 + 19
        assert needed(worker("echo", 0, slots=8)) == 4 + 19 + 2
        with database.begin() as db:
            db.execute(text("UPDATE leases SET expires_unix_ms = 0"))
        assert needed() == 4
