"""A real fleet, which the tests share. Each leaves it whole."""

import json
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest
from websockets.sync.client import connect

from antiphon.api.records.checkpoints import DEAD_AFTER_MS
from tests.api import wire
from tests.api.client import calling, connected, failure, rest, stored
from tests.api.webrtc.raw import RawPeer, make_secret
from tests.api.webrtc.test_secrets import browser_socket
from tests.databases import need_postgres
from tests.fleet.cluster import OPERATOR_KEY, WORKERS, linked, placed, running_cluster, until
from tests.long_calls.resume_calls import refusal, resumable, resumed, resumed_when_up

SESSIONS, WORKERS_PATH = "/v1/live/sessions", "/v1/organization/workers"


@pytest.fixture(scope="module")
def cluster():
    need_postgres()
    workers = {key: (*options, "--capacity", 2) for key, options in WORKERS.items()}
    with running_cluster(workers=workers, cabled=["west-1"]) as cluster:
        yield cluster
        for member in *cluster.gateways.values(), *cluster.workers.values():
            assert "Traceback" not in member.output()


@pytest.fixture(autouse=True)
def whole_and_idle(cluster):
    cluster.wait_until_linked(*WORKERS)
    until(lambda: cluster.sessions() == dict.fromkeys(WORKERS, 0))


@pytest.fixture
def east(cluster):
    return cluster.gateways["east"]


@pytest.fixture
def west(cluster):
    return cluster.gateways["west"]


def attached(gateway, call, key=None):
    url = f"{gateway.base_url.replace('http', 'ws')}/live/sessions/{call.id}/attach"
    headers = {"Authorization": f"Bearer {key or gateway.key}"}
    return connect(url, additional_headers=headers, proxy=None)


def speak_through(call, disturb):
    spoken, mark = wire.speech(50), len(call.frames)
    call.send(wire.audio(b"".join(spoken)))
    until(lambda: wire.sounding(call.frames[mark:]))
    disturb()
    until(lambda: spoken[-1] in call.frames[mark:])
    assert wire.sounding(call.frames[mark:]) == spoken


def test_gateways_share_all_slots_and_then_refuse(cluster, east, west):
    with ExitStack() as stack:

        def admitted(gateway):
            """A handoff after a stall holds a second slot for a moment."""
            with suppress(AssertionError):
                return stack.enter_context(calling(gateway))

        calls = [until(partial(admitted, one)) for one in (west, west, west, east, east, east)]
        until(lambda: cluster.sessions() == dict.fromkeys(WORKERS, 2))
        for gateway in east, west:
            with connected(gateway) as call:
                call.send(wire.start())
                assert call.error()["code"] in ("server_at_capacity", "server_unavailable")
            until(lambda: rest(gateway, "/health/ready").status_code == 503)  # noqa: B023
            assert rest(gateway, "/health/serving").status_code == 200
        for call in calls:
            call.assert_echoes()


def test_any_gateway_serves_a_sessions_rest_sideband_and_hangup(cluster, east, west):
    stranger = json.loads(cluster.command("keys", "create", "--project", "b", "--json").stdout)[
        "key"
    ]
    with calling(east, store=True) as call:
        call.assert_echoes()
        assert stored(west, call)["status"] == "active"
        hang_up = f"{SESSIONS}/{call.id}/hangup"
        assert failure(rest(west, hang_up, "POST", stranger)) == (404, "not_found")
        with attached(west, call) as sideband:
            sideband.send(json.dumps(wire.append("instructions")))
            call.expect("session.instructions.appended")
            assert rest(west, hang_up, "POST").status_code == 200
            assert json.loads(list(sideband)[-1])["type"] == "session.closed"
        assert call.expect("session.closed")["reason"] == "close_requested"
    assert stored(west, call)["status"] == "closed"
    # The recording is on the other gateway's disk.
    content = f"{SESSIONS}/{call.id}/content"
    until(lambda: rest(east, content).status_code == 200)
    assert rest(west, content).content == rest(east, content).content
    assert rest(west, f"{SESSIONS}/{call.id}", "DELETE").json()["deleted"]
    assert not list(east.data_dir.rglob(f"{call.id}*"))


def test_a_browsers_requests_may_each_reach_another_gateway(east, west):
    secret = make_secret(west)
    with RawPeer(east) as peer:
        ticket, peer.server = peer.ticket(secret), west
        answer = peer.answer
        assert peer.post(secret, ticket=ticket).json()["ticket_used"] and peer.answer == answer
        session_id = peer.id
        assert peer.post(secret, f"{SESSIONS}/{session_id}/ice_restart").status_code == 200
        with browser_socket(west, secret, f"?fallback={session_id}") as line:
            assert json.loads(line.recv(60))["session"]["id"] == session_id
            line.send(json.dumps(spoken := wire.audio(wire.speech(1)[0])))
            until(lambda: json.loads(line.recv(60)).get("delta") == spoken["audio"], pause_s=0)


def test_a_call_resumes_on_the_other_gateway(east, west):
    with resumable(east) as first:
        first.assert_echoes()
        first.cut()
    assert refusal(resumed(west, first, token="rt_wrong")) == (403, "invalid_resume_token")
    with resumed(west, first) as second:
        assert second.opening["rebuilt"]
        second.assert_echoes()
        until(lambda: not placed(east))
        assert rest(east, f"{SESSIONS}/{first.id}/hangup", "POST").status_code == 200
        until(lambda: second.got("session.closed"))


def test_the_operator_alone_lists_and_drains_workers(cluster, east, west):
    assert failure(rest(east, WORKERS_PATH)) == (403, "insufficient_permissions")
    assert rest(east, f"{WORKERS_PATH}/east-1/drain", "POST").status_code == 403

    def listed():
        data = rest(east, WORKERS_PATH, key=OPERATOR_KEY).json()["data"]
        return {one["id"]: (one["region"], one["capacity"]) for one in data}

    until(lambda: listed() == {key: (key[:4], {"echo": 2}) for key in WORKERS})
    gateways = rest(west, "/v1/organization/gateways", key=OPERATOR_KEY).json()["data"]
    assert [one["id"] for one in gateways] == ["east", "west"]
    processes = json.loads(cluster.command("status", "--json").stdout)["processes"]
    assert {one["id"] for one in processes if one["role"] == "worker"} == {*WORKERS}
    assert rest(east, f"{WORKERS_PATH}/nobody/drain", "POST", OPERATOR_KEY).status_code == 404
    with calling(west) as call:
        (busy,) = until(lambda: len(found := placed(west)) == 1 and found)
        speak_through(call, lambda: cluster.command("drain", busy))
        until(lambda: busy not in placed(west))
    undone = rest(east, f"{WORKERS_PATH}/{busy}/undrain", "POST", OPERATOR_KEY)
    assert undone.json()["duty"] == "serving"


def test_a_worker_that_is_cut_off_loses_its_calls_to_others_and_comes_back(cluster, west):
    cables = cluster.workers["west-1"].cables
    with ExitStack() as stack:
        call = stack.enter_context(calling(west))
        cables[0].overheard = overheard = bytearray()
        call.assert_echoes()
        until(lambda: overheard)
        assert wire.speech(1)[0][:32] not in overheard and call.id.encode() not in overheard
        for cable in cables:
            stack.callback(cable.mend)
        speak_through(call, lambda: [cable.cut() for cable in cables])
        until(lambda: "west-1" not in linked(west))
        until(lambda: "west-1" not in placed(west))


def test_a_worker_restarts_under_a_call(cluster, east):
    with calling(east) as call:
        worker = cluster.workers[min(until(lambda: placed(east)))]
        until(lambda: rest(worker, "/health/ready").status_code == 200)
        speak_through(call, worker.process.terminate)
        assert worker.process.wait(60) == 0
        assert worker.id not in cluster.leases("worker")
    worker.start().wait_until_ready()


def test_calls_and_placement_outlast_the_database(cluster, east):
    with calling(east) as call:
        speak_through(call, cluster.postgres.kill)
        until(lambda: "Cannot renew" in cluster.workers["east-1"].output())
        until(lambda: linked(east) == {*WORKERS})
        cluster.postgres.start()
        until(lambda: "renewed again" in cluster.workers["east-1"].output())
        call.assert_echoes()
        call.close()
    until(lambda: stored(east, call).get("status") == "closed")


def test_a_stopping_gateway_lets_calls_finish_or_resume_elsewhere(cluster, east, west):
    until(lambda: len(cluster.leases("gateway")) == 2)
    with ExitStack() as stack:
        plain, moving = stack.enter_context(calling(east)), stack.enter_context(resumable(east))
        east.process.terminate()
        until(lambda: rest(east, "/health/serving").status_code == 503)
        assert refusal(connected(east)) == (503, "server_shutting_down")
        assert moving.ended() == 1012
        resumed_when_up(stack, west, moving).assert_echoes()
        with attached(west, plain):
            plain.assert_echoes()
        plain.close()
        assert east.process.wait(60) == 0
    assert stored(west, plain)["status"] == "closed"
    until(lambda: [*cluster.leases("gateway")] == ["west"])
    east.start().wait_until_ready()


def test_a_worker_with_another_secret_gets_nothing(cluster, east):
    env = {"ANTIPHON_LINK_SECRET": "some other secret that is long enough"}
    stranger = cluster.add("worker", "stranger", "--region", "east", env=env).wait_until_ready()
    until(lambda: "stranger has another link secret" in east.output())
    until(lambda: cluster.leases("worker").get("stranger", {}).get("capacity"))
    assert "stranger" not in linked(east)
    listed = rest(east, WORKERS_PATH, key=OPERATOR_KEY).json()["data"]
    assert not any(one["ready"] for one in listed if one["id"] == "stranger")
    assert stranger.stop() == 0


@pytest.mark.soak
def test_an_id_that_is_in_use_is_refused(cluster):
    options = "--id", "east-1", "--models", "echo", "--port", "0", "--probe-port", "0"
    assert "has the ID 'east-1'" in cluster.command("worker", *options, check=False).stderr


@pytest.mark.soak
def test_the_sessions_of_a_gateway_that_never_returns_are_closed(cluster, east, west):
    with calling(east) as call:
        until(lambda: stored(west, call)["usage"]["seconds"])
        east.kill()
    assert failure(rest(west, f"{SESSIONS}/{call.id}/hangup", "POST"))[0] == 503
    time.sleep(DEAD_AFTER_MS / 1000)
    until(lambda: stored(west, call)["status"] == "closed")
    assert stored(west, call)["usage"]["seconds"] > 0
    east.start().wait_until_ready()
