"""Each bad input gets an error that names its cause, while another call goes on."""

import json
import re
import socket
import struct

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from antiphon.api.protocol import limits
from tests.api import sockets, wire
from tests.api.client import calling, connected, eventually, rest, stored, wait_until_ready
from tests.server import running_server


@pytest.fixture
def bystander(echo_server):
    """A call that speaks while the test runs, and must get every frame back."""
    with calling(echo_server) as call:
        call.send(wire.audio(b"".join(wire.speech(10))))
        yield call
        eventually(lambda: wire.sounding(call.frames) == wire.speech(10))
        call.assert_echoes()
        call.close()


def media_process(server):
    return psutil.Process(server.processes("media")[0]["pid"])


def test_a_wrong_key_is_refused_at_the_upgrade(echo_server, bystander):
    with pytest.raises(InvalidStatus) as caught, connected(echo_server, key="sk-wrong"):
        pass
    response = caught.value.response
    assert response.status_code == 401
    assert json.loads(response.body)["error"]["code"] == "invalid_api_key"
    assert b"sk-wrong" not in response.body


BAD_MESSAGES = {
    "malformed JSON": ('{"type": ', "invalid_json", "not valid JSON"),
    "binary frame": (b"\0\1", "invalid_json", "binary"),
    "unknown event": ({"type": "session.dance"}, "unknown_event", "session.dance"),
    "unknown field": ({"type": "session.close", "now": True}, "unknown_parameter", "'now'"),
    "unbuilt event": ({"type": "transport.dtmf.send"}, "unsupported_feature", "SIP"),
    "bad base64": (wire.audio(b"") | {"audio": "AA!A"}, "invalid_audio", "base64"),
    "base64 with accents": (wire.audio(b"") | {"audio": "éééé"}, "invalid_audio", "base64"),
    "half a sample": (wire.audio(b"abc"), "invalid_audio", "half a sample"),
    "second start": (wire.start(), "session_already_started", "only once"),
    "oversized audio": (wire.audio(bytes(3 << 20)), "message_too_large", "2097152 bytes"),
    "countless objects": (wire.start(input=[{}] * 20_000), "message_too_large", "brackets"),
    "oversized text": (wire.append("thinking", "x" * 600_000), "message_too_large", "524288 bytes"),
}


@pytest.mark.parametrize("name", BAD_MESSAGES)
def test_a_bad_message_is_explained_and_the_session_goes_on(echo_server, bystander, name):
    message, code, cause = BAD_MESSAGES[name]
    with calling(echo_server) as call:
        call.send(message)
        error = call.error()
        assert (error["type"], error["code"]) == ("invalid_request_error", code)
        assert cause in error["message"]
        call.assert_echoes()
        call.close()


def test_a_session_can_start_after_early_events_and_bad_starts(echo_server, bystander):
    attempts = [
        (wire.audio(wire.tone(0.02)), "session_not_started"),
        (wire.start(audio={"format": {"type": "audio/pcm", "rate": 44_100}}), "invalid_value"),
        (wire.start(audio={"output": {"voice": "nobody"}}), "forbidden"),
        (wire.start(model="antiphon-native"), "model_not_found"),
        (wire.start(store="yes"), "invalid_value"),
    ]
    with connected(echo_server) as call:
        for event, code in attempts:
            call.send(event | {"event_id": code})
            error = call.error()
            assert error["code"] == error["client_event_id"] == code
        call.start()
        call.assert_echoes()


def test_a_message_too_large_to_skip_ends_the_session_with_its_cause(echo_server, bystander):
    with calling(echo_server) as call:
        call.send("x" * (limits.MAX_SKIPPED_BYTES + 1))
        assert call.error()["code"] == "message_too_large"
        assert call.expect("session.closed")["reason"] == "connection_lost"
        assert call.ended() == 1009


def test_a_fragmented_message_is_put_together_and_broken_framing_closes(echo_server, bystander):
    with sockets.websocket(echo_server) as client:
        client.send(list(json.dumps(wire.start())))
        session_id = wire.official(client.recv())["session"]["id"]
        client.socket.sendall(b"\xff\xff" + bytes(20))
        path = f"/v1/live/sessions/{session_id}"
        eventually(lambda: rest(echo_server, path).json()["close_reason"] == "connection_lost")


def test_audio_far_faster_than_real_time_is_refused_and_the_session_goes_on(echo_server, bystander):
    with calling(echo_server) as call:
        for _ in range(2 * limits.MAX_BACKLOG_S):
            call.send(wire.audio(wire.tone(1)))
        assert call.error()["code"] == "input_audio_overflow"
        eventually(lambda: wire.sounding(call.frames))
        call.send({"type": "session.close"})
        assert call.ended() == 1000
    errors = [event for event in call.events if event["type"] == "error"]
    assert len(errors) <= call.events[-1]["usage"]["seconds"] + 1


def test_a_flood_of_tiny_messages_waits_its_turn(echo_server, bystander):
    with sockets.upgraded(echo_server) as client:
        client.sendall(sockets.text_frame(wire.start()))
        client.sendall(sockets.text_frame(wire.audio(b"")) * 10_000)
        client.sendall(sockets.text_frame({"type": "session.close"}))
        received = sockets.read_until(client, b"session.closed")
    # Had they been read in one go, the clock would have stood still meanwhile.
    assert received.count(b"session.output_audio.delta") >= 10


@pytest.mark.parametrize(
    "updates", [pytest.param(200, id="flooded"), pytest.param(0, id="idle", marks=pytest.mark.soak)]
)
def test_a_client_that_stops_reading_costs_bounded_memory_and_is_closed(
    echo_server, bystander, updates, monkeypatch
):
    monkeypatch.setattr("tests.api.client.PATIENCE_S", 60)
    media = media_process(echo_server)
    before = media.memory_info().rss
    with sockets.upgraded(echo_server) as client:
        client.sendall(sockets.text_frame(wire.start(instructions="x" * 100_000)))
        path = re.search(rb"live_\w+", sockets.read_until(client, b'"active"'))[0].decode()
        # Each answer repeats the instructions: 20 MB in all.
        client.sendall(sockets.text_frame({"type": "session.update", "session": {}}) * updates)
        record = lambda: rest(echo_server, f"/v1/live/sessions/{path}").json()  # noqa: E731
        assert eventually(lambda: record()["close_reason"]) == "connection_lost"
        assert media.memory_info().rss - before < 10 << 20
        eventually(lambda: echo_server.processes("media")[0]["connections"] == 1)


def test_a_full_server_refuses_clearly_and_recovers(tmp_path):
    options = "--models", "echo", "--capacity", 1, "--workers", 2, "--media", 2
    with running_server(tmp_path, *options) as server, calling(server) as first:
        with calling(server) as second, connected(server) as third:
            assert [one["sessions"] for one in server.status()["processes"]] == [0, 1, 1, 1, 1]
            assert rest(server, "/health/ready").status_code == 503
            assert rest(server, "/health/live").status_code == 200
            third.send(wire.start())
            error = third.error()
            assert (error["type"], error["code"]) == ("server_error", "server_at_capacity")
            assert third.ended() == 1013
            second.assert_echoes()
            assert stored(server, second)["status"] == "active"
        wait_until_ready(server)
        with calling(server) as fourth:
            fourth.assert_echoes()
        first.assert_echoes()


def test_connections_aborted_at_each_stage_give_back_every_slot_and_socket(echo_server, bystander):
    request, start = sockets.upgrade_request(echo_server), sockets.text_frame(wire.start())
    stages = [
        lambda client: None,
        lambda client: client.sendall(request[:40]),
        lambda client: client.sendall(request),
        lambda client: (client.sendall(request), sockets.read_until(client, b"\r\n\r\n")),
        lambda client: (stages[3](client), client.sendall(start)),
        lambda client: (stages[4](client), sockets.read_until(client, b"session.started")),
    ]
    processes = [psutil.Process(one["pid"]) for one in echo_server.status()["processes"]]

    def open_sockets():
        return sum(len(process.net_connections("all")) for process in processes)

    before = open_sockets()
    for stage in stages:
        for number in range(200):
            with sockets.tcp(echo_server) as client:
                stage(client)
                # Every other one resets the connection.
                linger = struct.pack("ii", number % 2, 0)
                client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
    eventually(lambda: open_sockets() <= before)
    media, worker = echo_server.processes("media") + echo_server.processes("worker")
    assert (media["connections"], media["sessions"], worker["sessions"]) == (1, 1, 1)
    # 400 sessions opened on a worker with 256 slots, so it got them back too.
    with calling(echo_server) as call:
        call.assert_echoes()
    assert "Traceback" not in echo_server.output()
