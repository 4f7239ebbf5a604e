"""`antiphon serve`: starting, stopping, and processes that freeze or die."""

import os
import re
import signal
import socket
import sqlite3
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from websockets.exceptions import InvalidStatus

from antiphon.api.fleet.roster import read_roster
from tests.api import wire
from tests.api.client import calling, connected, eventually, rest, stored, wait_until_ready
from tests.api.processes import frozen, pid
from tests.server import PROGRAM, running_server, server_env

ECHO = "--models", "echo"


@pytest.fixture
def server(tmp_path):
    with running_server(tmp_path, *ECHO) as server:
        yield server
        assert "Traceback" not in server.output()


def all_gone(processes):
    def is_gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def one_line_failure(data_dir, *args, env=None):
    done = subprocess.run(
        [PROGRAM, *args], env=server_env(data_dir, env), capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    return line


def test_status_lists_three_kinds_of_process_and_workers_yield_the_cpu(server):
    with calling(server):
        processes = server.status()["processes"]
    assert [(one["role"], one["sessions"]) for one in processes] == [
        ("api", 0),
        ("media", 1),
        ("worker", 1),
    ]
    children = psutil.Process(server.process.pid).children()
    assert {one["pid"] for one in processes} == {child.pid for child in children}
    assert psutil.Process(pid(server, "worker")).nice() == min(19, os.nice(0) + 10)
    assert re.search(r"worker +worker-0 +\d+ +yes", server.command("status"))


def test_a_call_goes_on_while_api_is_frozen_and_is_stored_afterwards(server):
    with calling(server) as call, frozen(server, "api"):
        call.assert_echoes()
        call.send(wire.append("thinking"))
        call.expect("session.thinking.appended")
        assert server.processes("media")[0]["sessions"] == 1
        closed = call.close()
    assert stored(server, call)["usage"] == closed["usage"]


def test_a_call_survives_the_death_of_api_which_picks_up_its_journal(server):
    with calling(server) as going_on, calling(server) as ending:
        assert stored(server, ending)["status"] == "active"
        os.kill(pid(server, "api"), signal.SIGKILL)
        closed = ending.close()
        going_on.assert_echoes()
        # The port stays open, so this request waits for the new process.
        assert stored(server, ending)["usage"] == closed["usage"]
        assert stored(server, going_on)["status"] == "active"
        assert going_on.close()["usage"] == stored(server, going_on)["usage"]
    assert server.processes("api")[0]["restarts"] == 1


def test_while_the_database_fails_calls_go_on_and_are_stored_afterwards(server):
    def rename(pattern):
        with closing(sqlite3.connect(server.data_dir / "antiphon.db")) as database:
            for table in "api_keys", "sessions":
                database.execute(f"ALTER TABLE {pattern.format(table)}")

    with calling(server) as call:
        rename("{0} RENAME TO hidden_{0}")
        with pytest.raises(InvalidStatus, match="503"), connected(server):
            pass
        call.assert_echoes()
        closed = call.close()
    eventually(lambda: "Cannot store sessions yet" in server.output())
    rename("hidden_{0} RENAME TO {0}")
    assert stored(server, call)["usage"] == closed["usage"]


def test_a_dead_media_process_is_replaced_and_its_sessions_are_settled(server):
    with calling(server) as call:
        eventually(lambda: stored(server, call)["usage"]["seconds"])
        os.kill(pid(server, "media"), signal.SIGKILL)
        assert call.ended() == 1006
    wait_until_ready(server)
    record = stored(server, call)
    assert record["close_reason"] == "connection_lost" and record["usage"]["seconds"] >= 1
    with calling(server) as call:
        call.assert_echoes()


def assert_closed_for(call, code):
    assert call.error()["code"] == code
    closed = call.expect("session.closed")
    assert (closed["reason"], call.ended()) == ("connection_lost", 1000)
    return closed


def test_a_dead_worker_is_replaced_and_its_calls_go_on(server):
    with calling(server) as call:
        os.kill(pid(server, "worker"), signal.SIGKILL)
        call.assert_echoes()


def test_a_worker_that_stalls_briefly_loses_no_speech(server):
    with calling(server) as call:
        call.send(wire.audio(b"".join(wire.speech(50))))
        with frozen(server, "worker"):
            mark = len(call.frames)
            eventually(lambda: len(call.frames) > mark + 15)
        eventually(lambda: wire.sounding(call.frames) == wire.speech(50))
    assert server.processes("worker")[0]["late_frames"] >= 10


def test_a_frozen_worker_is_replaced_and_its_calls_hear_that_they_wait(server):
    with calling(server) as call:
        os.kill(pid(server, "worker"), signal.SIGSTOP)
        assert call.expect("info")["code"] == "worker_waiting"
        assert rest(server, "/health/ready").status_code == 503
        with connected(server) as late:
            late.send(wire.start())
            assert (late.error()["code"], late.ended()) == ("server_unavailable", 1013)
        assert call.expect("info")["code"] == "worker_recovered"
        call.assert_echoes()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=repr)
def test_stopping_ends_calls_stores_usage_and_leaves_nothing(tmp_path, monkeypatch, stop):
    monkeypatch.setenv("ANTIPHON_DATA_DIR", str(tmp_path))
    with running_server(tmp_path, *ECHO) as server, calling(server) as call:
        children, socket_dir = (
            psutil.Process(server.process.pid).children(),
            read_roster().socket_dir,
        )
        call.assert_echoes()
        # To the whole group, as a terminal sends Ctrl-C.
        os.killpg(server.process.pid, stop)
        closed = assert_closed_for(call, "server_shutting_down")
        assert server.process.wait(20) == (-stop if stop == signal.SIGKILL else 0)
        if stop == signal.SIGKILL:
            eventually(lambda: all_gone(children))
        assert all_gone(children) and "Traceback" not in server.output()
        assert "No server is running" in one_line_failure(tmp_path, "status")
    port = server.base_url.removesuffix("/v1").rpartition(":")[2]
    with running_server(tmp_path, *ECHO, "--port", port) as server:
        record = stored(server, call)
    assert (record["usage"], record["status"]) == (closed["usage"], "closed")
    assert not Path(socket_dir).exists()


def test_the_first_start_shows_a_key_once_and_keeps_its_files_private(tmp_path):
    # Longer than any Unix socket's path may be, and awkward for a shell or a URL.
    data_dir, env = tmp_path / ("it's a long name?" * 8), {"ANTIPHON_API_KEY": None}
    with running_server(data_dir, *ECHO, env=env) as first:
        [talk] = re.findall(r"^  (.* talk)$", first.output(), re.MULTILINE)
        pasted = talk.removesuffix("talk") + "status"
        assert first.base_url in subprocess.check_output(pasted, shell=True, env={}, text=True)
        for path in data_dir, *data_dir.iterdir():
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    assert not any(first.key.encode() in path.read_bytes() for path in data_dir.iterdir())
    with running_server(data_dir, *ECHO, env=env) as second, calling(second, first.key) as call:
        call.assert_echoes()
        assert "sk-" not in second.output()


def test_a_busy_port_gives_one_line_before_any_model_is_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = str(holder.getsockname()[1])
        line = one_line_failure(tmp_path, "serve", "--port", port)
    assert f"Port {port} is in use" in line and "--port" in line


def test_a_second_server_on_one_data_folder_gives_one_line(echo_server):
    line = one_line_failure(echo_server.data_dir, "serve", "--port", "0", *ECHO)
    assert "already running" in line
    assert echo_server.status()["url"] == echo_server.base_url


@pytest.mark.parametrize("url", ["nonsense", "sqlite:////dev/null/antiphon.db"])
def test_an_unusable_database_gives_one_line(tmp_path, url):
    env = {"ANTIPHON_DATABASE_URL": url}
    line = one_line_failure(tmp_path, "serve", "--port", "0", *ECHO, env=env)
    assert "ANTIPHON_DATABASE_URL" in line


def test_a_failed_download_gives_one_line_and_saves_the_key_for_the_next_start(tmp_path):
    # Nothing is cached under this home, and nothing may be fetched.
    home = {name: str(tmp_path / "home") for name in ("HOME", "XDG_CACHE_HOME", "HF_HOME")}
    env = {"ANTIPHON_API_KEY": None}
    offline = server_env(tmp_path, env | home | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": None})
    done = subprocess.run(
        [PROGRAM, "serve", "--port", "0"], env=offline, capture_output=True, text=True, timeout=60
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.splitlines()[-1].startswith("antiphon: ") and "Traceback" not in done.stderr
    with running_server(tmp_path, *ECHO, env=env) as server, calling(server) as call:
        call.assert_echoes()
