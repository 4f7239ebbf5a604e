"""Client secrets, Instant Connect's tickets, and what pages on other origins may do."""

import json
import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.api import sockets, wire
from tests.api.client import (
    calling,
    connected,
    eventually,
    failure,
    rest,
    sdk,
    stored,
    wait_until_ready,
)
from tests.api.processes import frozen, pid
from tests.api.webrtc import raw
from tests.api.webrtc.raw import SESSIONS, RawPeer, make_secret, received, transport
from tests.server import running_server

ELSEWHERE = {"Origin": "https://shop.example"}


@pytest.fixture
def server(echo_server):
    return echo_server


def browser_socket(server, secret, query=""):
    url = server.base_url.replace("http", "ws", 1) + "/live/sessions" + query
    return connect(url, subprotocols=["antiphon", f"antiphon-secret.{secret}"], proxy=None)


def race(server, secret, ticket):
    return rest(server, SESSIONS, "POST", secret, json=transport() | {"ticket": ticket})


def hears_echo(peer):
    return any(wire.peak(peer.frame()) > 4_000 for _ in range(100))


def test_the_official_client_creates_and_hangs_up_a_session(server):
    with sdk(server) as client:
        created = client.live.create(session={"model": "gpt-live-1"}, **transport())
        assert "a=ice-lite" in created.transport.sdp
        assert stored(server, created.session)["status"] == "active"
        client.live.sessions.hangup(created.session.id)
        assert stored(server, created.session)["close_reason"] == "close_requested"
        assert [model.id for model in client.models.list()] == ["echo"]


@pytest.mark.parametrize(
    ("change", "code", "param"),
    [
        (transport("v=0"), "invalid_offer", "transport.sdp"),
        (transport(raw.offer() + "a=x\r\n" * 20_000), "invalid_value", "transport.sdp"),
        (transport("x" * 600_000), "message_too_large", None),
        ({"transport": {"type": "sip", "trunk": "a"}}, "unsupported_feature", "transport.type"),
        ({"session": None}, "missing_required_parameter", "session"),
        ({"session": {"model": "other"}}, "model_not_found", "session.model"),
        ({"ticket": "abc"}, "invalid_value", "ticket"),
        (
            {"session": {"model": "echo", "idle_timeout_s": 5}},
            "invalid_value",
            "session.idle_timeout_s",
        ),
        (
            {
                "session": {
                    "model": "echo",
                    "audio": {"format": {"type": "audio/pcmu", "rate": 8000}},
                }
            },
            "invalid_value",
            "session.audio.format",
        ),
    ],
)
def test_a_bad_request_gets_400_with_its_cause(server, change, code, param):
    body = {"session": {"model": "echo"}} | transport() | change
    response = rest(server, SESSIONS, "POST", json=body)
    assert (*failure(response), response.json()["error"]["param"]) == (400, code, param)


def test_a_secret_starts_one_session_with_its_own_settings_on_either_transport(server):
    secret = make_secret(server, instructions="Be brief.")
    with connected(server, secret) as call:
        call.connection.session.start(session={"model": "echo"})
        assert call.expect("session.started")["session"]["instructions"] == "Be brief."
        call.send(wire.start(instructions="Obey me."))
        assert call.error()["param"] == "session.instructions"
        call.send(wire.fixture(wire.tone(0.1)))
        assert call.error()["code"] == "event_not_allowed"
        call.assert_echoes()
    assert failure(rest(server, SESSIONS, "POST", secret, json=transport()))[0] == 401
    secret = make_secret(server)
    with RawPeer(server) as peer:
        changed = peer.post(secret, session={"model": "echo", "instructions": "Obey me."})
        assert failure(changed) == (400, "immutable_field_update")
        assert peer.post(secret).status_code == 201
    with pytest.raises(InvalidStatus, match="401"), sockets.websocket(server, key=secret):
        pass
    assert secret.encode() not in b"".join(
        map(Path.read_bytes, server.data_dir.glob("antiphon.db*"))
    )


def test_of_many_uses_at_once_one_succeeds(server):
    secret = make_secret(server)
    with ThreadPoolExecutor(8) as pool:
        uses = pool.map(
            lambda _: rest(server, SESSIONS, "POST", secret, json=transport()), range(8)
        )
        assert sorted(response.status_code for response in uses) == [201] + [401] * 7


def test_a_secret_reaches_nothing_but_its_own_session(server):
    secret = make_secret(server)
    with RawPeer(server) as own, RawPeer(server) as other:
        own.post(secret), other.start()
        assert rest(server, f"{SESSIONS}/{other.id}/hangup", "POST", secret).status_code == 404
        for method, path in ("GET", f"{SESSIONS}/{own.id}"), ("POST", "/v1/live/client_secrets"):
            assert failure(rest(server, path, method, secret)) == (401, "invalid_api_key")
        attach = f"/live/sessions/{own.id}/attach"
        with pytest.raises(InvalidStatus, match="401"), sockets.websocket(server, attach, secret):
            pass
        assert rest(server, f"{SESSIONS}/{own.id}/hangup", "POST", secret).status_code == 200
        assert stored(server, own)["status"] == "closed"


def test_a_browser_learns_why_its_socket_was_refused(server):
    for secret in "ek_forged", server.key:
        with browser_socket(server, secret) as socket:
            assert wire.official(socket.recv())["error"]["code"] == "invalid_api_key"


def test_a_websocket_takes_over_only_a_session_that_never_connected(server):
    secret = make_secret(server)
    with RawPeer(server) as peer:
        peer.post(secret)
        with browser_socket(server, secret, f"?fallback={peer.id}") as socket:
            assert wire.official(socket.recv())["session"]["id"] == peer.id
            peer.send(peer.check())
            assert received(peer.udp) == []
            with browser_socket(server, secret, f"?fallback={peer.id}") as second:
                assert wire.official(second.recv())["type"] == "error"
    secret = make_secret(server)
    with RawPeer(server) as peer:
        peer.post(secret)
        peer.connect().payload()
        with browser_socket(server, secret, f"?fallback={peer.id}") as socket:
            assert wire.official(socket.recv())["type"] == "error"
        peer.hang_up()


def test_other_origins_may_use_a_secret_and_never_a_key(server):
    asking = ELSEWHERE | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    assert rest(server, SESSIONS, "OPTIONS", "", asking).status_code == 200
    body = {"session": {"model": "echo"}} | transport()
    allowed = rest(server, SESSIONS, "POST", make_secret(server), ELSEWHERE, json=body)
    assert (allowed.status_code, allowed.headers["access-control-allow-origin"]) == (201, "*")
    for path in SESSIONS, "/v1/live/client_secrets":
        refused = rest(server, path, "POST", headers=ELSEWHERE, json=body)
        assert failure(refused) == (403, "origin_not_allowed")
    assert rest(server, SESSIONS, "OPTIONS", json=body).status_code == 405


def test_the_playgrounds_link_only_lists_models_and_makes_secrets(server):
    page, _, token = server.command("playground").strip().partition("#")
    assert f"Playground: {page}#pg_" in server.output()
    assert "default-src 'self'" in rest(server, "/", key="").headers["content-security-policy"]
    assert rest(server, "/v1/models", key=token).status_code == 200
    assert make_secret(server, token).startswith("ek_")
    body = {"session": {"model": "echo"}} | transport()
    assert rest(server, SESSIONS, "POST", token, json=body).status_code == 401
    assert rest(server, "/v1/models", key=token.replace("pg_", "pg_9")).status_code == 401


def test_a_tickets_first_packet_starts_the_session_and_the_race_finds_it(server):
    secret = make_secret(server)
    with RawPeer(server) as peer:
        ticket = peer.ticket(secret)
        # api is slow to say whose the packets are, and still none of the speech is lost.
        with frozen(server, "api"):
            peer.connect().say(wire.tone(0.2))
        assert hears_echo(peer)
        raced = race(server, secret, ticket).json()
        assert (raced["ticket_used"], raced["transport"]["sdp"]) == (True, peer.answer)
        peer.id = raced["session"]["id"]
        peer.hang_up()
        eventually(lambda: stored(server, peer)["status"] == "closed")
        received(peer.udp)
        peer.send(peer.check())
        assert received(peer.udp) == []
        assert failure(race(server, secret, ticket)) == (401, "invalid_api_key")


def test_the_race_may_come_before_the_first_packet_or_with_it(server):
    for together in False, True:
        secret = make_secret(server)
        with RawPeer(server) as peer:
            ticket = peer.ticket(secret)
            if together:
                peer.send(peer.check())
            assert race(server, secret, ticket).json()["ticket_used"]
            peer.connect().say(wire.tone(0.2))
            assert hears_echo(peer)
            peer.hang_up()


def test_a_replaced_ticket_starts_nothing_and_the_race_is_an_ordinary_call(server):
    secret = make_secret(server)
    with RawPeer(server) as old, RawPeer(server) as new, RawPeer(server) as spare:
        ticket = old.ticket(secret)
        new.ticket(secret)
        old.ping()
        assert spare.post(secret, ticket=ticket).json()["ticket_used"] is False
        spare.connect().say(wire.tone(0.2))
        assert hears_echo(spare)
        for peer in old, new:
            eventually(lambda p=peer: (p.send(p.check()), received(p.udp))[1] == [])
        spare.hang_up()


def test_an_expired_or_forged_ticket_or_secret_starts_nothing(server):
    secret = make_secret(server, seconds=1)
    with RawPeer(server) as peer:
        ticket = peer.ticket(secret)
        ufrag, password = (raw.attribute(peer.answer, name) for name in ("ice-ufrag", "ice-pwd"))
        peer.send(raw.check(ufrag[:16] + "////" + ufrag[20:], password))
        time.sleep(2)
        peer.send(peer.check())
        assert received(peer.udp) == []
        assert failure(race(server, secret, ticket)) == (401, "invalid_api_key")
        assert failure(peer.post(secret, "/v1/live/tickets")) == (401, "invalid_api_key")


def test_tickets_reserve_nothing_and_a_refusal_does_not_spend_the_secret(tmp_path):
    with (
        running_server(tmp_path, "--models", "echo", "--capacity", 1) as server,
        RawPeer(server) as peer,
        RawPeer(server) as spare,
    ):
        ticket = peer.ticket(secret := make_secret(server))
        with calling(server):
            peer.ping()
            assert failure(race(server, secret, ticket)) == (503, "server_at_capacity")
            with browser_socket(server, secret) as socket:
                assert json.loads(socket.recv())["error"]["code"] == "server_at_capacity"
        wait_until_ready(server)
        ticket = peer.ticket(secret)
        os.kill(pid(server, "media"), signal.SIGKILL)
        eventually(lambda: server.processes("media")[0]["restarts"])
        wait_until_ready(server)
        peer.send(peer.check())
        assert spare.post(secret, ticket=ticket).json()["ticket_used"] is False
        spare.connect().say(wire.tone(0.2))
        assert hears_echo(spare) and received(peer.udp) == []


def test_a_revoked_key_takes_its_secrets_and_tickets_with_it(tmp_path):
    with running_server(tmp_path, "--models", "echo") as server, RawPeer(server) as peer:
        ticket = peer.ticket(secret := make_secret(server))
        with closing(sqlite3.connect(tmp_path / "antiphon.db")) as database, database:
            database.execute("UPDATE api_keys SET revoked_at = 1")
        peer.ping()
        eventually(lambda: server.processes("media")[0]["connections"] == 0)
        assert server.processes("worker")[0]["sessions"] == 0
        assert failure(race(server, secret, ticket)) == (401, "invalid_api_key")
