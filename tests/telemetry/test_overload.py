"""A server whose media process has little time to give. load/fleet/telemetry.py has the timings."""

import asyncio

import pytest

from load.fleet.crowd import crowd
from tests.api import sockets
from tests.api.client import calling, connected, eventually, rest
from tests.server import running_server
from tests.telemetry.scrapes import Scrape, monitored


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = monitored(ANTIPHON_MEDIA_LOAD_PERCENT="10")
    with running_server(tmp_path_factory.mktemp("small"), "--models", "echo", env=env) as server:
        yield server


def test_a_rush_is_cut_short_with_503_and_running_calls_are_still_served(server):
    def use(call):
        call.assert_echoes()
        with sockets.websocket(server, f"/live/sessions/{call.id}/attach") as sideband:
            assert sideband.recv(20)

    async def rush(call):
        async with crowd(server.base_url, server.key) as callers:
            await asyncio.gather(*(callers.dial() for _ in range(80)))
            await asyncio.to_thread(use, call)
            assert not any(line.closed for line in callers.admitted)
            return callers

    with calling(server) as call:
        callers = asyncio.run(rush(call))
    assert len(callers.admitted) >= 5 and callers.refused
    # One that took seconds to send `session.start` had got its upgrade already.
    answers = {(line.status, line.retry_after_s) for line in callers.refused}
    assert answers - {(101, None)} == {(503, 1)}
    eventually(lambda: Scrape.of(server).sum("refusals_total") == len(callers.refused))
    eventually(lambda: rest(server, "/health/ready").is_success)
    with connected(server) as call:
        call.start()
