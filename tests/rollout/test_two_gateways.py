"""Orders given at one gateway, as callers on both hear them. load/fleet/rollouts.py times them."""

import pytest

from tests.api import wire
from tests.api.client import rest
from tests.rollout.stage import BUZZ, running_stage, speak_until, until


@pytest.fixture(scope="module")
def stage(postgres, tmp_path_factory):
    postgres.execute("CREATE DATABASE rollouts")
    with running_stage(postgres.url("rollouts"), tmp_path_factory.mktemp("stage")) as stage:
        yield stage


def hears_itself(call):
    call.send(wire.audio(frame := wire.speech(1)[0]))
    return frame in call.frames


def test_a_switch_moves_the_calls_of_every_gateway(stage):
    with stage.calls(1) as calls:
        stage.switch("worker-0", off=True)
        until(lambda: all(BUZZ in call.frames for call in calls))
        stage.switch("worker-1", off=True)
        until(lambda: rest(stage.second, "/health/ready").status_code == 503)
        stage.switch("worker-0", off=False)
        until(lambda: all(map(hears_itself, calls)))
    stage.switch("worker-1", off=False)
    for gateway in stage.gateways:
        until(lambda gateway=gateway: "worker-1 is switched on" in gateway.output())


def test_a_shadow_that_crashes_its_worker_changes_nothing_that_callers_hear(stage):
    key, _ = stage.key(stage.project())
    stage.do("POST", "/v1/project", key, allow_shadows=False)
    with stage.shadowing() as report, stage.calls(1) as calls, stage.calls(1, key):
        until(lambda: report()["candidate"]["sessions"] == 2)
        marks = [len(call.frames) for call in calls]
        stage.set_fault("crash")
        said = speak_until(calls, lambda: report()["candidate"]["errors"] == 2)
        for call, mark in zip(calls, marks, strict=True):
            assert wire.sounding(call.frames[mark:]) == said
        assert report()["candidate"]["sessions"] == 2


@pytest.mark.soak
def test_a_slow_candidate_is_rolled_back_and_its_calls_go_on(stage):
    def on_candidate():
        with stage.calls(1) as calls:
            until(lambda: all(len(call.frames) > 5 for call in calls))
            return all(BUZZ in call.frames for call in calls)

    stage.ramp(stages=[99.99])
    until(on_candidate)
    with stage.calls(2) as calls:
        stage.set_fault("slow")
        until(lambda: stage.operate("GET", "rollouts/echo")["status"] == "rolled_back")
        until(lambda: all(map(hears_itself, calls)))
    (entry,) = stage.operate("GET", "audit_logs?type=rollout.rolled_back")["data"]
    assert entry["actor"] == "server"
