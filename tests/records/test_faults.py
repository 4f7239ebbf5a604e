"""Calls go on, and their records arrive, whatever happens to api or the database."""

import resource
import sys

import psutil
import pytest

from tests.api import processes
from tests.api.client import calling, eventually, failure, wait_until_ready
from tests.databases import need_postgres
from tests.postgres import running_postgres
from tests.records import helpers
from tests.records.helpers import EVENTS, TALKER, finals, get, hang_up, lines, say, transcript
from tests.server import running_server


def exchange(number):
    return [f"user: Is it number {number}?", f"assistant: It is {number}."]


def assert_whole(server, call, said):
    closed = call.events[-1]
    assert lines(finals(call)) == said and transcript(server, call) == finals(call)
    assert get(server, call).json()["usage"] == closed["usage"]
    _, assistant = helpers.channels(get(server, call, "/content").content)
    assert assistant[: len(call.frames)] == call.frames


def test_a_call_outlives_the_database_and_api(tmp_path):
    """`python -m load.outage` keeps the database down for 30 s, and counts late frames."""
    need_postgres()
    with running_postgres() as postgres:
        env = TALKER | {"ANTIPHON_DATABASE_URL": postgres.url()}
        with (
            running_server(tmp_path, "--models", "echo", env=env) as server,
            calling(server, antiphon=EVENTS, store=True) as call,
            calling(server, antiphon=EVENTS, store=True) as brief,
        ):
            api = psutil.Process(processes.pid(server, "api"))
            say(call, *exchange(1))
            postgres.kill()
            say(call, *exchange(2))
            say(brief, *exchange(9))
            hang_up(brief)
            call.assert_echoes()
            eventually(lambda: len(finals(call)) >= 3)
            assert failure(get(server, call, "/transcript")) == (503, "server_unavailable")
            postgres.start()
            say(call, *exchange(3))
            api.kill()
            say(call, *exchange(4))
            hang_up(call)
            wait_until_ready(server)
            assert_whole(server, call, [line for n in range(1, 5) for line in exchange(n)])
            assert_whole(server, brief, exchange(9))
            assert helpers.errors(call) == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_full_disk_is_reported_once_and_the_records_wait_for_room(tmp_path):
    with (
        running_server(tmp_path, "--models", "echo", env=TALKER) as server,
        calling(server, antiphon=EVENTS) as call,
    ):
        api = psutil.Process(processes.pid(server, "api"))
        usual = api.rlimit(resource.RLIMIT_FSIZE)
        api.rlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        say(call, *exchange(1))
        eventually(lambda: helpers.errors(call))
        call.assert_echoes()
        hang_up(call)
        api.rlimit(resource.RLIMIT_FSIZE, usual)
        assert helpers.errors(call) == ["session_storage_failed"]
        assert lines(transcript(server, call)) == exchange(1)
