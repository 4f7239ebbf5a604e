"""`antiphon drain`, and signals to the workers of a real server."""

import os
import signal
import subprocess

import pytest

from tests.api import wire
from tests.api.client import calling, eventually
from tests.server import running_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    options = "--models", "echo", "--workers", 2, "--capacity", 1
    with running_server(tmp_path_factory.mktemp("drain"), *options) as server:
        yield server
        assert "Traceback" not in server.output()


@pytest.fixture(autouse=True)
def both_ready(server):
    eventually(lambda: all(w["ready"] and not w["sessions"] for w in server.processes("worker")))


def busy(server):
    (worker,) = [worker for worker in server.processes("worker") if worker["sessions"]]
    return worker


def drain(server, *args):
    command = [server.program, "drain", *args]
    return subprocess.run(command, env=server.env, text=True, capture_output=True, timeout=60)


@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=repr)
def test_a_call_loses_no_frame_of_speech_to_a_signal(server, sent):
    with calling(server) as call:
        old, spoken = busy(server), wire.speech(75)
        call.send(wire.audio(b"".join(spoken)))
        eventually(lambda: wire.sounding(call.frames))
        os.kill(old["pid"], sent)
        eventually(lambda: wire.sounding(call.frames) == spoken)
        if sent == signal.SIGSTOP:
            os.kill(old["pid"], signal.SIGCONT)
        assert busy(server)["id"] != old["id"]
        call.close()


def test_a_silent_call_is_drained_there_and_back(server):
    with calling(server) as call:
        first = busy(server)["id"]
        done = drain(server, first)
        assert done.returncode == 0 and done.stdout.splitlines() == [
            f"Sessions left on {first}: 1",
            f"{first} is empty, and takes no new calls.",
        ]
        second = busy(server)["id"]
        assert drain(server, second).returncode == 0
        assert busy(server)["id"] == first != second
        call.assert_echoes()
    for worker_id in first, second:
        assert drain(server, worker_id, "--undo").stdout == f"{worker_id} takes calls.\n"


def test_with_nowhere_to_go_it_says_so_and_keeps_serving(server):
    with calling(server) as first, calling(server) as second:
        done = drain(server, "worker-1")
        assert done.returncode == 1 and "No other worker has room" in done.stderr
        first.assert_echoes()
        second.assert_echoes()
    assert "Use worker-" in drain(server, "media-1").stderr
