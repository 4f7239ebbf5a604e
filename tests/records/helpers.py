"""Calls that have words, and the routes that show what is left of them."""

import io
import wave
from pathlib import Path

import numpy as np

from antiphon.inference.link.audio import FRAME_SAMPLES
from tests.api import wire
from tests.api.client import Call, eventually, rest

SESSIONS = "/v1/live/sessions"
# For a server's environment. See the file in that folder.
TALKER = {"PYTHONPATH": str(Path(__file__).with_name("talker"))}
EVENTS = {"events": True}


def say(call, *lines):
    """Each line waits for the words of the last, which a stalled worker would play late."""
    for line in lines:
        count = len(deltas(call)) + len(line.split(" ")) - 1
        call.send(wire.append("thinking", line))
        eventually(lambda count=count: len(deltas(call)) >= count)


def deltas(call):
    return [event for event in call.events if event["type"].endswith("transcript.delta")]


def finals(call):
    return [one["message"] for one in call.events if one["type"] == "antiphon.transcript.final"]


def errors(call):
    return [one["error"]["code"] for one in call.events if one["type"] == "error"]


def hang_up(call: Call):
    call.connection.session.close()
    assert call.ended() == 1000 and call.events[-1]["type"] == "session.closed"
    return call.events[-1]


def get(server, call, path="", key=None, headers=(), **params):
    return rest(server, f"{SESSIONS}/{call.id}{path}", key=key, headers=headers, params=params)


def transcript(server, call, **params):
    return get(server, call, "/transcript", **params).raise_for_status().json()["data"]


def lines(messages):
    return [f"{one['role']}: {one['text']}" for one in messages]


def channels(content):
    """A recording's frames: the caller's, and the assistant's."""
    with wave.open(io.BytesIO(content)) as file:
        assert file.getparams()[:3] == (2, 2, 24_000)
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    assert 44 + samples.nbytes == len(content)
    sides = samples.reshape(-1, FRAME_SAMPLES, 2).transpose(2, 0, 1)
    return [[frame.tobytes() for frame in side] for side in sides]
