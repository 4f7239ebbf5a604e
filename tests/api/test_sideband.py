"""The sideband on both transports, and the allow-lists that it is exempt from."""

import base64
import json
from contextlib import ExitStack

import pytest
from websockets.exceptions import InvalidStatus

from tests.api import sockets, wire
from tests.api.client import calling, connected, eventually, sdk
from tests.api.webrtc.raw import RawPeer, make_secret


def attach(server, session, key=None):
    return sockets.websocket(server, f"/live/sessions/{session.id}/attach", key)


def until(sideband, wanted):
    """The events up to the first that `wanted` names or picks."""
    picks = wanted if callable(wanted) else lambda event: event["type"] == wanted
    events = [wire.official(sideband.recv(20))]
    while not picks(events[-1]):
        events.append(wire.official(sideband.recv(20)))
    return events


def is_loud(kind, field):
    return lambda event: event["type"] == kind and wire.peak(base64.b64decode(event[field])) > 4_000


HEARD = is_loud("session.input_audio.append", "audio")
SPOKEN = is_loud("session.output_audio.delta", "delta")


def test_a_sideband_hears_both_directions_at_24_khz_and_steers_the_call(echo_server):
    audio = {"format": {"type": "audio/pcm", "rate": 16_000}}
    with calling(echo_server, audio=audio) as call, attach(echo_server, call) as sideband:
        sideband.send(json.dumps({"type": "session.input_audio.mute", "event_id": "hush"}))
        assert call.expect("session.input_audio.muted")["client_event_id"] == "hush"
        call.send(wire.audio(wire.tone(0.1, 16_000)))
        assert len(base64.b64decode(until(sideband, HEARD)[-1]["audio"])) == 4_800
        sideband.send(json.dumps(wire.fixture(wire.tone(0.1))))
        spoken = until(sideband, SPOKEN)[-1]
        assert spoken["end_ms"] - spoken["start_ms"] == 20
        sideband.send(json.dumps({"type": "session.close"}))
        assert [wire.official(message) for message in sideband][-1]["type"] == "session.closed"
        assert call.ended() == 1000


def test_a_sidebands_mistakes_and_its_end_are_its_own(echo_server):
    with calling(echo_server) as call:
        with attach(echo_server, call) as sideband:
            for event in wire.start(), wire.audio(b"\0\0"):
                sideband.send(json.dumps(event))
                assert until(sideband, "error")[-1]["error"]["code"] == "event_not_allowed"
            sideband.send("x" * (9 << 20))
            assert until(sideband, "error")[-1]["error"]["code"] == "message_too_large"
        call.assert_echoes()
        call.close()


def test_the_official_sideband_follows_a_webrtc_call_from_before_it_connects(echo_server):
    with RawPeer(echo_server) as peer, sdk(echo_server) as client:
        with client.live.sideband.connect(session_id=peer.start().id) as sideband:
            sideband.session.thinking.append(content="A regular.", delegation_id=None)
            peer.connect().say(wire.tone(0.2))
            events = []
            while not (len(events) > 3 and SPOKEN(events[-1])):
                events.append(wire.official(sideband.recv_bytes()))
            peer.payload()
            peer.hang_up()
            assert [event.reason for event in sideband if event.type == "session.closed"] == [
                "remote_hangup"
            ]
        kinds = [event["type"] for event in events]
        assert kinds[0] == "session.started" and "session.thinking.appended" in kinds
        assert any(map(HEARD, events))


def test_attaching_is_refused_for_strangers_crowds_and_ended_calls(echo_server):
    key = json.loads(echo_server.command("keys", "create", "--project", "other", "--json"))["key"]

    def refusal(key=None):
        with pytest.raises(InvalidStatus) as caught, attach(echo_server, call, key):
            pass
        return json.loads(caught.value.response.body)["error"]["code"]

    with calling(echo_server) as call, ExitStack() as crowd:
        assert refusal(key) == "not_found"
        sidebands = [crowd.enter_context(attach(echo_server, call)) for _ in range(8)]
        assert refusal() == "too_many_sidebands"
        call.close()
        assert all(until(sideband, "session.closed") for sideband in sidebands)
    assert refusal() == "session_closed"


def test_allow_lists_bind_the_client_and_not_the_sideband(echo_server):
    lists = {
        "allowed_client_events": ["session.input_audio.unmute"],
        "allowed_server_events": [{"type": kind} for kind in ("session.started", "error", "info")],
    }
    with connected(echo_server, make_secret(echo_server, client={"data_channel": lists})) as call:
        call.id = call.expect("session.started")["session"]["id"]
        assert call.expect("info")["code"] == "data_channel_permissions"
        with attach(echo_server, call) as sideband:
            call.send({"type": "session.input_audio.unmute"})
            until(sideband, "session.input_audio.unmuted")
            call.send(wire.append("instructions"))
            assert call.error()["code"] == "event_not_allowed"
            sideband.send(json.dumps(wire.append("instructions")))
            until(sideband, "session.instructions.appended")
        call.assert_echoes()
        assert len(call.events) == 3


def test_hiding_the_start_hides_the_instructions_everywhere(echo_server):
    lists = {"allowed_server_events": [{"type": "session.updated"}, {"type": "session.closed"}]}
    secret = make_secret(echo_server, instructions="Private.", client={"data_channel": lists})
    with connected(echo_server, secret) as call:
        call.send({"type": "session.update", "session": {}})
        call.expect("session.updated")
        call.close()
    assert "Private" not in str(call.events)


def test_empty_lists_leave_only_audio(echo_server):
    lists = {"allowed_client_events": [], "allowed_server_events": []}
    with connected(echo_server, make_secret(echo_server, client={"data_channel": lists})) as call:
        call.send({"type": "session.close"})
        eventually(lambda: call.frames)
        call.assert_echoes()
        assert call.events == []
