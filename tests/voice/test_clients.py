"""Spoken conversations with a real server, through the clients that users have."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import wave
from pathlib import Path

import pytest

from antiphon.api.cli.talk.audio import resample
from antiphon.inference.link.pcm import to_pcm
from load.conversation.cases import SHORT_REPLIES
from load.formats import FORMATS
from load.rtc_peer import rtc_call
from load.voices import speak
from tests.api import wire
from tests.api.client import calling, connected, eventually
from tests.server import running_server

ROOT = Path(__file__).parents[2]
QUESTION = "What is the capital of France?"
MODEL = "gpt-live-1"


@pytest.fixture(scope="module")
def question():
    return speak(QUESTION, "kristin").samples


@pytest.fixture
def question_file(question, tmp_path):
    with wave.open(str(path := tmp_path / "question.wav"), "wb") as file:
        file.setparams((1, 2, 24000, 0, "NONE", ""))
        file.writeframes(to_pcm(question))
    return path


def transcript(call, side):
    kind = f"session.{side}_transcript.delta"
    return "".join(event["delta"] for event in call.events if event["type"] == kind)


def hang_up(call):
    call.connection.session.close()
    assert call.ended() == 1000 and call.events[-1]["type"] == "session.closed"


@pytest.mark.parametrize("audio_format", FORMATS, ids=str)
def test_the_python_sdk_converses_in_every_format(voice_server, question, audio_format):
    audio = {"format": {"type": audio_format.type, "rate": audio_format.rate}}
    with calling(voice_server, model=MODEL, audio=audio) as call:
        call.send(wire.audio(audio_format.encode(resample(question, 24000, audio_format.rate))))
        eventually(lambda: "Paris" in transcript(call, "output"))
        eventually(lambda: abs(audio_format.decode(b"".join(call.frames))).max() > 0.1)
        hang_up(call)
    assert transcript(call, "input") == QUESTION
    starts_ms = [event["start_ms"] for event in call.events if "delta" in event]
    assert starts_ms == sorted(starts_ms)


def test_an_unsupported_rate_and_an_unknown_voice_are_named(voice_server):
    with connected(voice_server) as call:
        for settings, param in [
            ({"audio": {"format": {"type": "audio/pcm", "rate": 44100}}}, "session.audio.format"),
            ({"audio": {"output": {"voice": "nobody"}}}, "session.audio.output.voice"),
        ]:
            call.send({"type": "session.start", "session": {"model": MODEL} | settings})
            assert call.error()["param"].startswith(param)
        call.start(model=MODEL)
        hang_up(call)


def test_it_greets_on_commentary_in_the_chosen_voice(voice_server):
    with calling(voice_server, model=MODEL, audio={"output": {"voice": "cedar"}}) as call:
        cue = "Greet the caller and ask how you can help."
        call.connection.session.commentary.append(content=cue, delegation_id=None)
        call.expect("session.commentary.appended")
        eventually(lambda: "help" in transcript(call, "output"))
        hang_up(call)
    assert "Greet" not in transcript(call, "output")


def test_it_hears_and_speaks_with_api_frozen(voice_server, question):
    (api,) = voice_server.processes("api")
    with calling(voice_server, model=MODEL) as call:
        os.kill(api["pid"], signal.SIGSTOP)
        try:
            call.send(wire.audio(to_pcm(question)))
            eventually(lambda: "Paris" in transcript(call, "output"))
        finally:
            os.kill(api["pid"], signal.SIGCONT)
        hang_up(call)


def test_the_npm_sdk_converses(voice_server, question, tmp_path):
    if not (node := shutil.which("node")) and not os.environ.get("CI"):
        pytest.skip("node is not installed")
    (path := tmp_path / "question.pcm").write_bytes(to_pcm(question))
    script = ROOT / "tests/js/converse.mjs"
    command = [node, script, voice_server.base_url, voice_server.key, MODEL, path]
    result = json.loads(subprocess.check_output(command, timeout=90))
    assert result["heard"].strip() == QUESTION and "Paris" in result["said"]
    assert result["sound_s"] > 0.3 and result["reason"] == "close_requested"


def test_the_readmes_example_runs(voice_server, question_file):
    env = os.environ | {
        "OPENAI_BASE_URL": voice_server.base_url,
        "OPENAI_API_KEY": voice_server.key,
    }
    command = [sys.executable, ROOT / "examples/ask.py", question_file]
    assert "Paris" in subprocess.check_output(command, env=env, text=True, timeout=90)


@pytest.mark.parametrize("origin", ["wheel", pytest.param("git", marks=pytest.mark.soak)])
def test_it_installs_outside_the_checkout_and_talks(prepared, question_file, tmp_path, origin):
    def uv(*args):
        program = Path(sys.executable).with_name("uv")
        subprocess.run([program, "--quiet", *args], cwd=tmp_path, check=True)

    package = f"antiphon @ git+{ROOT.as_uri()}"
    if origin == "wheel":
        uv("build", ROOT, "--out-dir", "dist")
        (package,) = tmp_path.glob("dist/*.whl")
    uv("venv", "--python", sys.executable, "venv")
    uv("pip", "install", "--python", "venv", package)
    with running_server(tmp_path / "data", program=tmp_path / "venv/bin/antiphon") as server:
        answer = tmp_path / "answer.wav"
        assert "Paris" in server.command("talk", "--input", question_file, "--output", answer)
    assert answer.stat().st_size > 48_000


def test_a_stock_aiortc_peer_wakes_it_and_is_remembered_after_standby(voice_server):
    config = {"model": MODEL, "wake_policy": {"type": "speech"}, "idle_timeout_s": 2}
    config["instructions"] = SHORT_REPLIES
    clips = [speak(text, "kristin") for text in (QUESTION, "How many people live there?")]

    async def converse():
        async with rtc_call(voice_server.base_url, voice_server.key, config) as peer:
            for count, (clip, answer) in enumerate(
                zip(clips, ["Paris", "Paris|France"], strict=True), 1
            ):
                asked = await peer.say(clip, peer.now_ms + 500)
                await peer.reply(asked.end_ms)
                assert re.search(answer, peer.answered(asked.start_ms)), peer.heard()
                assert await peer.wait_for(
                    lambda n=count: peer.events("session.paused")[n - 1 :], 20_000
                )
            assert peer.heard().startswith(QUESTION) and len(peer.events("session.resumed")) == 2

    asyncio.run(converse())
