"""Good calls on `echo`, through real processes and the official SDKs."""

import base64
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from antiphon.api.media.codecs import Decoder, Encoder
from antiphon.api.protocol.config import AudioFormat
from tests.api import wire
from tests.api.client import calling, connected, eventually, sdk, stored

JS = Path(__file__).parents[1] / "js"


def test_a_paced_call_comes_back_sample_for_sample_and_is_stored(echo_server):
    spoken, began_s = wire.speech(50), time.monotonic()
    with calling(echo_server, model="gpt-live-1.1") as call:
        assert stored(echo_server, call)["status"] == "active"
        for at in range(0, 50, 5):
            chunk = base64.b64encode(b"".join(spoken[at : at + 5])).decode()
            call.connection.session.input_audio.append(audio=chunk)
            time.sleep(0.1)
        eventually(lambda: wire.sounding(call.frames) == spoken)
        closed = call.close()
    assert len(call.frames) * 0.02 <= time.monotonic() - began_s + 0.06, "output ran ahead"
    assert closed["reason"] == "close_requested"
    assert 0 <= closed["usage"]["seconds"] - len(call.frames) * 0.02 <= 1
    record = stored(echo_server, call)
    assert (record["status"], record["model"]) == ("closed", "gpt-live-1.1")
    assert (record["usage"], record["close_reason"]) == (closed["usage"], "close_requested")


@pytest.mark.parametrize(
    ("kind", "rate"),
    [("audio/pcm", 24_000), ("audio/pcm", 16_000), ("audio/pcmu", 8_000), ("audio/pcma", 8_000)],
)
def test_each_format_comes_back_with_its_gain(echo_server, kind, rate):
    audio_format = AudioFormat(type=kind, rate=rate)
    settings = {"format": audio_format.model_dump(), "output": {"voice": "cedar", "gain_db": -6}}
    silence = Encoder(audio_format)(b"")
    with calling(echo_server, audio=settings) as call:
        assert call.session["audio"] == settings
        eventually(lambda: call.frames)
        call.send(wire.audio(Encoder(audio_format)(wire.tone(0.2))))
        eventually(lambda: len(set(call.frames)) > 1 and call.frames[-2:] == [silence] * 2)
    sound = [frame for frame in call.frames if frame != silence]
    assert call.frames[0] == silence and len(sound) in (10, 11)
    assert wire.peak(Decoder(audio_format)(b"".join(sound))) == pytest.approx(4_000, rel=0.06)


def test_every_command_of_the_sdk_is_acknowledged(echo_server):
    clip = wire.speech(5, 100)
    with calling(echo_server, instructions="Be brief.", store=False) as call:
        session = call.connection.session
        session.update(session={"delegation": {"type": "client"}}, event_id="update")
        assert call.expect("session.updated")["session"] == call.session
        session.input_audio.mute(event_id="mute")
        assert call.expect("session.input_audio.muted")["client_event_id"] == "mute"
        call.send(wire.audio(wire.tone(0.1)))
        session.input_audio.unmute()
        call.expect("session.input_audio.unmuted")
        for kind in "instructions", "thinking", "commentary":
            getattr(session, kind).append(content="Hello.", delegation_id=None, event_id=kind)
            assert call.expect(f"session.{kind}.appended")["client_event_id"] == kind
        session.output_audio.fixture.play(audio=base64.b64encode(b"".join(clip)).decode())
        call.expect("session.output_audio.fixture.playing")
        call.expect("session.output_audio.fixture.played")
        assert wire.sounding(call.frames) == clip
        call.assert_echoes()
        call.close()


def test_audio_sent_right_behind_the_start_is_heard(echo_server):
    with connected(echo_server) as call:
        call.send(wire.start())
        call.send(wire.audio(b"".join(wire.speech(5))))
        call.expect("session.started")
        eventually(lambda: wire.sounding(call.frames) == wire.speech(5))


def test_hangup_closes_the_call(echo_server):
    with calling(echo_server) as call, sdk(echo_server) as client:
        client.live.sessions.hangup(call.id)
        assert call.expect("session.closed")["reason"] == "close_requested"
        assert call.ended() == 1000
        client.live.sessions.hangup(call.id)


def test_a_client_that_just_leaves_is_settled(echo_server):
    with calling(echo_server) as call:
        call.assert_echoes()
    record = stored(echo_server, call)
    assert record["close_reason"] == "remote_hangup" and record["usage"]["seconds"] >= 1


def test_the_javascript_sdk_holds_a_conversation(echo_server, tmp_path):
    if not (shutil.which("node") and (JS / "node_modules").is_dir()) and not os.environ.get("CI"):
        pytest.skip("needs node, and `npm ci` in tests/js")
    (question := tmp_path / "question.pcm").write_bytes(wire.tone(0.5))
    command = ["node", JS / "converse.mjs", echo_server.base_url, echo_server.key, "echo", question]
    assert json.loads(subprocess.check_output(command, timeout=60)) == {
        "heard": "",
        "said": "",
        "sound_s": pytest.approx(0.5),
        "reason": "close_requested",
        "close_code": 1000,
    }
