"""The caller and the benchmark, against the real `echo`."""

import asyncio
import json
import shlex
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

from antiphon.inference.link.pcm import level_db
from load.caller import call
from load.formats import FORMATS
from load.signals import Clip, Span
from tests.server import PROGRAM

BEEP = Clip((0.3 * np.sin(np.arange(2400) / 8)).astype(np.float32), "", Span(0, 100))


@pytest.mark.parametrize("audio_format", FORMATS, ids=str)
def test_both_sides_are_recorded_on_one_clock(echo_server, audio_format):
    async def converse():
        where = (echo_server.base_url, echo_server.key, {"model": "echo"})
        async with call(*where, audio_format=audio_format) as caller:
            said = caller.play(BEEP, caller.now_ms + 200)
            return caller, said, await caller.reply(0, quiet_ms=300)

    caller, said, reply = asyncio.run(converse())
    assert reply.start_ms > said.start_ms
    assert level_db(caller.microphone.between(*said)) == pytest.approx(-13.5, abs=0.5)
    returned = np.concatenate([chunk.samples for chunk in caller.chunks])
    energy = np.square(caller.microphone.between(*said)).sum()
    assert np.square(returned).sum() == pytest.approx(energy, rel=0.05)
    assert caller.arrivals[-1].event["type"] == "session.closed"


def test_the_microphone_picks_up_the_speaker_at_the_gain_and_delay_given(echo_server):
    async def converse():
        where = (echo_server.base_url, echo_server.key, {"model": "echo"})
        async with call(*where, room_db=None) as caller:
            caller.loop_back(-20, 150)
            caller.play(BEEP)
            return caller, await caller.reply(0, quiet_ms=400)

    caller, reply = asyncio.run(converse())
    picked_up = caller.microphone.between(*reply.shifted(150))
    assert picked_up == pytest.approx(0.1 * caller.speaker.between(*reply), abs=1e-6)


@pytest.mark.soak
def test_the_benchmark_launches_freezes_and_stops_a_server(tmp_path):
    serve = f"antiphon={shlex.quote(str(PROGRAM))} serve --models echo --port {{port}}"
    options = ["--model", "echo", "--only", "frozen", "--count", "frozen=1", "--out", tmp_path]
    command = [sys.executable, "-m", "load.conversation"]
    with subprocess.Popen([*command, serve, *options], stdout=subprocess.PIPE, text=True) as run:
        started, statuses = set(), set()
        while run.poll() is None:
            with suppress(psutil.NoSuchProcess):
                started.update(children := psutil.Process(run.pid).children(recursive=True))
                statuses.update(process.status() for process in children)
            time.sleep(0.2)
        table = run.stdout.read()
    assert run.returncode == 0
    assert psutil.STATUS_STOPPED in statuses
    assert not any(process.is_running() for process in started)
    (frozen,) = json.loads((tmp_path / "results.json").read_text())["systems"]["antiphon"]["frozen"]
    assert frozen["steady"] and frozen["frames"] > 100
    assert "Start to ready" in table
    merge = [*command, "--merge", tmp_path / "results.json"]
    assert subprocess.check_output(merge, text=True) == table
