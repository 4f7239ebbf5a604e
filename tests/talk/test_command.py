"""The real command, against the real `echo`."""

import ctypes.util
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import wave
from contextlib import contextmanager

import numpy as np
import pytest
from websockets.sync.server import serve

from antiphon.api.cli.talk.audio import read_audio
from antiphon.inference.link.pcm import level_db, to_pcm
from tests.server import running_server

TONE = (0.2 * np.sin(2 * np.pi * 440 * np.arange(12_000) / 24_000)).astype(np.float32)

needs_alsa = pytest.mark.skipif(
    sys.platform != "linux"
    or (not ctypes.util.find_library("portaudio") and os.environ.get("CI") != "true"),
    reason="needs PortAudio on ALSA (libportaudio2)",
)


def write_wav(path, samples):
    with wave.open(str(path), "wb") as writer:
        writer.setparams((1, 2, 24_000, 0, "NONE", ""))
        writer.writeframes(to_pcm(samples))
    return path


@pytest.fixture
def tone(tmp_path):
    return write_wav(tmp_path / "tone.wav", TONE)


@contextmanager
def talking(server, *args, env=None):
    command = [server.program, "talk", "--model", "echo", *args]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=server.env | (env or {}), text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def failure(server, *args, env=None):
    with talking(server, *args, env=env) as process:
        (line,) = process.communicate(timeout=60)[1].splitlines()
    assert process.returncode == 1
    return line


def await_audio(path, process):
    deadline = time.monotonic() + 30
    while not path.exists() or path.stat().st_size < 48_000:
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def energy(samples):
    return np.square(samples).sum()


@pytest.mark.parametrize("by_url", [False, True])
def test_a_file_comes_back_and_the_call_ends_by_itself(echo_server, tone, tmp_path, by_url):
    args = ["--url", echo_server.base_url] if by_url else []
    env = {"ANTIPHON_DATA_DIR": str(tmp_path)} if by_url else {"ANTIPHON_API_KEY": ""}
    output = tmp_path / "out.wav"
    with talking(echo_server, "--input", tone, "--output", output, *args, env=env) as process:
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0
    assert energy(read_audio(output)) == pytest.approx(energy(TONE), rel=0.01)


def test_ctrl_c_hangs_up_and_keeps_the_output(echo_server, tmp_path):
    long, output = write_wav(tmp_path / "long.wav", np.tile(TONE, 120)), tmp_path / "out.wav"
    with talking(echo_server, "--input", long, "--output", output) as process:
        await_audio(output, process)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=10) == ("", "")
    assert process.returncode == 0
    with wave.open(str(output)) as reader:
        assert 2 * reader.getnframes() == output.stat().st_size - 44
    assert energy(read_audio(output)) > energy(TONE) / 2


def test_a_server_that_stops_is_reported_and_the_output_kept(tmp_path):
    long, output = write_wav(tmp_path / "long.wav", np.tile(TONE, 120)), tmp_path / "out.wav"
    with (
        running_server(tmp_path / "data", "--models", "echo") as server,
        talking(server, "--input", long, "--output", output) as process,
    ):
        await_audio(output, process)
        server.process.terminate()
        assert "the server ended the call" in process.communicate(timeout=20)[1]
    assert process.returncode == 1
    assert energy(read_audio(output)) > energy(TONE) / 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (b"", "is empty"), (b"words\n" * 99, "not readable as audio")],
    ids=["missing", "empty", "text"],
)
def test_a_bad_input_is_named(echo_server, tmp_path, content, cause):
    source, output = tmp_path / "in.wav", tmp_path / "out.wav"
    if content is not None:
        source.write_bytes(content)
    line = failure(echo_server, "--input", source, "--output", output)
    assert str(source) in line and cause in line
    assert not output.exists()


def test_a_bad_output_is_named_and_the_input_never_overwritten(echo_server, tone, tmp_path):
    before = tone.read_bytes()
    (link := tmp_path / "link.wav").symlink_to(tone)
    assert "is the input" in failure(echo_server, "--input", tone, "--output", link)
    assert "cannot write" in failure(echo_server, "--input", tone, "--output", tmp_path / "a/b.wav")
    assert tone.read_bytes() == before


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--key", "wrong"], "401"),
        (["--model", "nope"], "nope"),
        (["--url", "h"], "expected a URL"),
    ],
)
def test_a_call_that_cannot_start_leaves_an_old_output(echo_server, tone, tmp_path, args, cause):
    (output := tmp_path / "out.wav").write_text("old")
    assert cause in failure(echo_server, "--input", tone, "--output", output, *args)
    assert output.read_text() == "old"


@pytest.mark.parametrize("target", ["client", "responses"])
def test_a_task_is_declined_at_once_unless_a_backend_has_it(echo_server, tone, tmp_path, target):
    received = []

    def delegate(connection):
        received.append(json.loads(connection.recv()))
        connection.send(json.dumps({"type": "session.started", "session": {}}))
        task = {"id": "delegation_1", "target": target}
        connection.send(json.dumps({"type": "session.delegation.created", "delegation": task}))
        received.extend(json.loads(connection.recv()) for _ in range(20))

    args = ["--input", tone, "--output", tmp_path / "out.wav"]
    args += ["--backend-model", "thinker"] * (target == "responses")
    with serve(delegate, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        failure(echo_server, *args, "--url", f"http://127.0.0.1:{server.socket.getsockname()[1]}")
    answered = [event["delegation_id"] for event in received if "delegation_id" in event]
    assert answered == ["delegation_1"] * (target == "client")
    assert ("thinker" in json.dumps(received[0])) == (target == "responses")


def test_a_server_that_is_not_there(echo_server, tone, tmp_path):
    files = ["--input", tone, "--output", tmp_path / "out.wav"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert f"cannot connect to {url}" in failure(echo_server, *files, "--url", url)


@needs_alsa
def test_a_missing_microphone_says_what_to_do(echo_server, tmp_path):
    (config := tmp_path / "alsa.conf").write_text("pcm.default { type hw  card 31 }")
    line = failure(echo_server, env={"ALSA_CONFIG_PATH": str(config)})
    assert "No usable microphone" in line and "--input FILE" in line


@needs_alsa
def test_the_microphone_comes_back_on_the_speaker(echo_server, tmp_path):
    """ALSA's `file` device reads and writes pipes, which this test moves at a sound card's pace."""
    for name in ("microphone", "speaker"):
        os.mkfifo(tmp_path / name)
    (config := tmp_path / "alsa.conf").write_text(f"""
        pcm.default {{
            type asym
            capture.pcm {{
                type file  slave.pcm {{ type null }}
                file "/dev/null"  infile "{tmp_path}/microphone"
            }}
            playback.pcm {{ type file  slave.pcm {{ type null }}  file "{tmp_path}/speaker" }}
        }}
    """)
    # PortAudio takes 44.1 kHz for a device that accepts any rate.
    second = to_pcm(0.2 * np.sin(2 * np.pi * 500 * np.arange(44_100) / 44_100))
    frame, played = second[: len(second) // 50], b""
    with (
        (tmp_path / "microphone").open("r+b", buffering=0) as microphone,
        (tmp_path / "speaker").open("r+b", buffering=0) as speaker,
        talking(echo_server, env={"ALSA_CONFIG_PATH": str(config)}) as process,
    ):
        for pipe in (microphone, speaker):
            os.set_blocking(pipe.fileno(), False)

        def run_card_until(done):
            nonlocal played
            start = time.monotonic()
            for index in range(1500):
                if done():
                    return
                microphone.write(frame)
                played += speaker.read(len(frame)) or b""
                time.sleep(max(0, start + 0.02 * index - time.monotonic()))
            pytest.fail("no sound came back, or the command did not end")

        run_card_until(lambda: len(played.strip(b"\0")) > len(second) or process.poll())
        heard = np.frombuffer(played[-len(second) :], "<i2") / 32768
        process.send_signal(signal.SIGINT)
        run_card_until(lambda: process.poll() is not None)
        assert process.returncode == 0, process.communicate()
    assert np.abs(np.fft.rfft(heard)).argmax() == pytest.approx(500, abs=10)
    assert level_db(heard) > -25
