"""Test audio, events to send, and the check that events received are official."""

import base64
import json

import numpy as np
from openai.types.live.connect_server_event import ConnectServerEvent
from pydantic import TypeAdapter

from antiphon.inference.link.audio import FRAME_BYTES, SILENCE

_OFFICIAL = TypeAdapter(ConnectServerEvent)


def official(message, opted_in=False):
    """The event as a dict, once it has validated with no coercion and no extra field."""
    event = json.loads(message)
    if event["type"].startswith("antiphon.") and opted_in:
        return event
    # A session echoes our own settings only to a client that gave them.
    extra = "allow" if "antiphon" in event.get("session", ()) else "forbid"
    _OFFICIAL.validate_json(message, strict=True, extra=extra)
    return event


def tone(seconds, rate=24_000, peak=8_000):
    times = np.arange(round(seconds * rate)) / rate
    return (peak * np.sin(2 * np.pi * 440 * times)).astype("<i2").tobytes()


def speech(count, first=0):
    """Loud frames that all differ, so that one lost, repeated or moved shows."""
    return [
        np.full(FRAME_BYTES // 2, 3_000 + n, "<i2").tobytes() for n in range(first, first + count)
    ]


def sounding(frames):
    return [frame for frame in frames if frame and frame != SILENCE]


def peak(pcm):
    return int(np.abs(np.frombuffer(pcm, "<i2").astype(int)).max())


def start(**session):
    return {"type": "session.start", "session": {"model": "echo"} | session}


def audio(data, kind="session.input_audio.append"):
    return {"type": kind, "audio": base64.b64encode(data).decode()}


def fixture(pcm):
    return audio(pcm, "session.output_audio.fixture.play")


def append(kind, content="The shop shuts at five."):
    return {"type": f"session.{kind}.append", "content": content, "delegation_id": None}
