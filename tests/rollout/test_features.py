"""The switches of features and backends, and the operator's routes, on a real server."""

from contextlib import contextmanager

import pytest

from antiphon.api.media.webrtc.parts import SPED_ACKS, SPED_DATA, stun
from tests.accounts.fleet import OPERATOR_KEY
from tests.api.client import calling, eventually, failure, rest
from tests.api.delegation.test_served import ask, errors, nested, responses
from tests.api.webrtc import raw
from tests.api.webrtc.raw import RawPeer, make_secret, received
from tests.api.webrtc.test_negotiation import SNAP
from tests.api.webrtc.test_port import assert_echoes
from tests.backend import say, scripted
from tests.server import running_server

ROOT = "/v1/organization"


@pytest.fixture(scope="module")
def backends():
    with scripted() as first, scripted() as second:
        yield first, second


@pytest.fixture(scope="module")
def server(tmp_path_factory, backends):
    env = backends[0].env | {
        "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY,
        "ANTIPHON_BACKEND_URL": " ".join(one.url for one in backends),
    }
    with running_server(tmp_path_factory.mktemp("switches"), "--models", "echo", env=env) as server:
        yield server
        assert "Traceback" not in server.output()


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


def test_the_routes_are_closed_to_the_public_and_to_projects(server):
    reads = "switches", "pins", "rollouts", "rollouts/echo", "shadow_runs", "shadow_runs/echo"
    steps = [f"rollouts/echo/{verb}" for verb in ("pause", "resume", "advance", "rollback")]
    writes = "switches", "pins/echo", "rollouts", *steps, "shadow_runs", "shadow_runs/echo/stop"
    secret = make_secret(server)
    for method, paths in ("GET", reads), ("POST", writes), ("DELETE", ["pins/echo"]):
        for path in paths:
            statuses = [
                rest(server, f"{ROOT}/{path}", method, key).status_code
                for key in ("", server.key, secret)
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
