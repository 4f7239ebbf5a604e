"""An operator's orders, as a real fleet's callers meet them. The timings are in load/fleet/."""

from contextlib import contextmanager

import pytest

from antiphon.api.media.webrtc.parts import SPED_ACKS, SPED_DATA, stun
from tests.api import wire
from tests.api.client import calling, eventually, failure, rest
from tests.api.delegation.test_served import ask, errors, nested, responses
from tests.api.webrtc import raw
from tests.api.webrtc.raw import RawPeer, make_secret, received
from tests.api.webrtc.test_negotiation import SNAP
from tests.api.webrtc.test_port import assert_echoes
from tests.backend import say, scripted
from tests.databases import need_postgres
from tests.fleet.cluster import OPERATOR_KEY, until
from tests.rollout.stage import BUZZ, CANDIDATE, SOUND, running_stage, speak_until

ROOT = "/v1/organization"


@pytest.fixture(scope="module")
def backends():
    with scripted() as first, scripted() as second:
        yield first, second


@pytest.fixture(scope="module")
def stage(tmp_path_factory, backends):
    need_postgres()
    env = backends[0].env | {"ANTIPHON_BACKEND_URL": " ".join(one.url for one in backends)}
    with running_stage(tmp_path_factory.mktemp("stage"), env) as stage:
        yield stage
        assert not any("Traceback" in gateway.output() for gateway in stage.gateways)


@pytest.fixture
def server(stage):
    """It has no candidate in its own region."""
    return stage.gateways[1]


@contextmanager
def switched_off(server, kind, *names):
    """Waits until api has read each change."""

    def flip(state):
        before = server.output().count(line := f"is switched {state}.")
        for name in names:
            body = {"kind": kind, "name": name, "off": state == "off"}
            assert rest(server, f"{ROOT}/switches", "POST", OPERATOR_KEY, json=body).is_success
        eventually(lambda: server.output().count(line) == before + len(names))

    flip("off")
    try:
        yield
    finally:
        flip("on")


def test_the_routes_are_closed_to_the_public_and_to_projects(stage, server):
    reads = "switches", "pins", "rollouts", "rollouts/echo", "shadow_runs", "shadow_runs/echo"
    steps = [f"rollouts/echo/{verb}" for verb in ("pause", "resume", "advance", "rollback")]
    writes = "switches", "pins/echo", "rollouts", *steps, "shadow_runs", "shadow_runs/echo/stop"
    secret = make_secret(server)
    for method, paths in ("GET", reads), ("POST", writes), ("DELETE", ["pins/echo"]):
        for path in paths:
            credentials = "", f"Bearer {server.key}", f"Bearer {secret}"
            statuses = [
                stage.client.request(method, path, headers={"Authorization": one}).status_code
                for one in credentials
            ]
            assert statuses == [401, 403, 403], path


def test_bad_requests_name_their_cause(server):
    ramp = {"engine": "echo", "version": "v9"}
    for path, body, answer, cause in [
        ("rollouts", ramp, (400, "invalid_value"), "No healthy worker"),
        ("shadow_runs", ramp | {"percent": 0}, (400, "invalid_value"), "'percent'"),
        ("rollouts", ramp | {"hold": 1}, (400, "unknown_parameter"), "'hold'"),
        ("rollouts", ramp | {"version": "a\0"}, (400, "invalid_value"), "printable"),
        ("rollouts/echo/pause", None, (404, "not_found"), "No rollout"),
        ("switches", {"kind": "rack", "name": "a", "off": True}, (400, "invalid_value"), "region"),
    ]:
        response = rest(server, f"{ROOT}/{path}", "POST", OPERATOR_KEY, json=body)
        assert failure(response) == answer and cause in response.text


def test_without_sped_and_snap_a_call_connects_the_ordinary_way(server):
    def shortcuts():
        with RawPeer(server) as peer:
            offer = raw.offer(peer.fingerprint).replace("a=mid:0", "a=ice-options:sped\r\na=mid:0")
            peer.post(session={"model": "echo"}, **raw.transport(offer + SNAP))
            peer.send(peer.check(**{SPED_DATA: b"", SPED_ACKS: b""}))
            acknowledged = SPED_ACKS in stun.parse_message(peer.receive(["stun"])).attributes
            assert_echoes(peer.connect())
            peer.hang_up()
            return "ice-options:sped" in peer.answer, acknowledged, "sctp-init" in peer.answer

    with switched_off(server, "feature", "sped"):
        eventually(lambda: shortcuts() == (False, False, True))
    with switched_off(server, "feature", "snap"):
        eventually(lambda: shortcuts() == (True, True, False))


def test_without_instant_connect_a_ticket_gives_way_to_the_ordinary_offer(server):
    secret = make_secret(server)
    with RawPeer(server) as early, RawPeer(server) as ordinary:
        ticket = early.ticket(secret)
        with switched_off(server, "feature", "instant_connect"):
            eventually(lambda: (early.send(early.check()), received(early.udp))[1] == [])
            assert ordinary.post(secret, ticket=ticket).json()["ticket_used"] is False
            assert_echoes(ordinary.connect())
            ordinary.hang_up()


def test_a_backend_that_is_off_gets_no_request_and_its_response_is_cut_short(server, backends):
    for backend in backends:
        backend.script = lambda request: [
            say("word " * 2_000 if "long" in request.asked else "Hi", 0.02)
        ]
    with calling(server, delegation=responses()) as line:
        ask(line, "A long one")
        eventually(lambda: nested(line, "response.output_text.delta"))
        used, other = sorted(backends, key=lambda one: not one.requests)
        with switched_off(server, "backend", used.url):
            eventually(lambda: errors(line))
            ask(line, "Another")
            eventually(lambda: nested(line, "response.completed"))
            with switched_off(server, "backend", other.url):
                ask(line, "A third")
                eventually(lambda: len(errors(line)) == 2)
    assert {one["message"] for one in errors(line)} == {
        "The operator has switched the backend off."
    }
    assert (len(used.requests), len(other.requests)) == (1, 1)


def hears_itself(call):
    call.send(wire.audio(frame := wire.speech(1)[0]))
    return frame in call.frames


def test_a_switch_moves_the_calls_of_every_gateway(stage):
    with stage.calls(1) as calls:
        stage.switch(True, *SOUND)
        until(lambda: all(BUZZ in call.frames for call in calls))
        stage.switch(True, CANDIDATE)
        until(lambda: rest(stage.gateways[1], "/health/ready").status_code == 503)
        stage.switch(False, *SOUND)
        until(lambda: all(map(hears_itself, calls)))
    stage.switch(False, CANDIDATE)
    for gateway in stage.gateways:
        until(lambda gateway=gateway: f"{CANDIDATE} is switched on" in gateway.output())


def test_a_shadow_that_crashes_its_worker_changes_nothing_that_callers_hear(stage):
    stage.operate("POST", "projects", name="private")
    key = stage.operate("POST", "projects/private/api_keys")["value"]
    assert rest(
        stage.gateways[0], "/v1/project", "POST", key, json={"allow_shadows": False}
    ).is_success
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

    stage.insist("rollouts", engine="echo", version="v2", stages=[99.99])
    until(on_candidate)
    with stage.calls(2) as calls:
        stage.set_fault("slow")
        until(lambda: stage.operate("GET", "rollouts/echo")["status"] == "rolled_back")
        until(lambda: all(map(hears_itself, calls)))
    (entry,) = stage.operate("GET", "audit_logs?type=rollout.rolled_back")["data"]
    assert entry["actor"] == "server"
