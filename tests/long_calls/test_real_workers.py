"""Handoffs between worker processes, through the real link."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from antiphon.api.media.relay import Relay
from antiphon.inference.link import connection
from antiphon.inference.link.messages import Drain
from tests.long_calls import witness
from tests.long_calls.fleet import Fleet
from tests.long_calls.script import play, sound_of

CALLS = 10


@pytest.fixture
def sockets():
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.sock") for number in range(2)]
        command = sys.executable, "-m", witness.__name__
        workers = [subprocess.Popen([*command, path], stdin=subprocess.PIPE) for path in paths]
        yield paths
        for worker in workers:
            worker.communicate(timeout=20)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.001)


def dial_all(fleet):
    return [fleet.dial(antiphon={"events": True}) for _ in range(CALLS)]


async def hand_back_and_forth(sockets, handoffs):
    """The clock is ours, and each tick waits for its answers, so that load changes nothing."""
    fleet = Fleet({"echo": witness.WitnessEngine()})
    relays = [Relay(path.stem, path, witness.SECRET) for path in sockets]
    fleet.workers = [SimpleNamespace(relay=relay, inbox=()) for relay in relays]
    tasks = [asyncio.create_task(relay.stay_connected()) for relay in relays]
    await until(lambda: all(relay.offers for relay in relays))
    lines, moves, frames = dial_all(fleet), 0, 0
    await until(lambda: all(line.seats.relay for line in lines))
    while moves < handoffs:
        leaving, staying = relays = relays[::-1]
        moves += sum(line.seats.relay is leaving for line in lines)
        staying.send(Drain(False))
        leaving.send(Drain(True))
        await until(lambda: staying.duty == "serving" != leaving.duty)  # noqa: B023
        while leaving.seats:
            for seed, line in enumerate(lines):
                play(line, seed, frames)
            fleet.tick()
            frames += 1
            await until(lambda: all(len(line.outputs) == frames for line in lines))  # noqa: B023
    for task, relay in zip(tasks, relays, strict=True):
        task.cancel()
        relay._link.close()
    return lines, frames


def test_a_thousand_handoffs_change_no_sample(sockets):
    moved, frames = asyncio.run(hand_back_and_forth(sockets, 1000))
    fleet = Fleet({"echo": witness.WitnessEngine()})
    still = dial_all(fleet)
    for index in range(frames):
        for seed, line in enumerate(still):
            play(line, seed, index)
        fleet.tick()
    assert sum(line.epoch for line in moved) >= 1000
    assert list(map(sound_of, moved)) == list(map(sound_of, still))
    assert not any(line.session.stream.pacer.late_frames for line in moved)


def test_a_worker_with_another_link_version_is_refused_by_name(sockets, monkeypatch, caplog):
    theirs = connection.LINK_VERSION
    monkeypatch.setattr(connection, "LINK_VERSION", theirs + 1)

    async def connect():
        task = asyncio.create_task(Relay("worker-7", sockets[0], witness.SECRET).stay_connected())
        await until(lambda: caplog.messages)
        await asyncio.sleep(0.3)
        task.cancel()

    asyncio.run(connect())
    cause = f"the peer speaks link version {theirs}, not {theirs + 1}"
    assert caplog.messages == [f"Cannot use worker-7: {cause}"]
