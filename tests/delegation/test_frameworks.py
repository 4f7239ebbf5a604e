"""LiveKit Agents and Pipecat, unmodified, each in its own environment (`make frameworks`)."""

import asyncio
import base64
import json
import os
import subprocess
from pathlib import Path

import pytest

from load.caller import ROOM_DB, Caller
from load.formats import PCM_24K
from load.voices import speak
from tests.backend import call, say

ROOT = Path(__file__).parents[2]
SMALL_TALK = "What is the capital of France?"
# Long, and with a breath in it: both frameworks end a turn after 0.8 s without a word.
REQUEST = "I ordered a book from you last week, <250> and I would like to know where order 52 is."


class Agent:
    """The `Transport` to an agent's process."""

    def __init__(self, process):
        self.process = process

    async def send_audio(self, audio):
        self.process.stdin.write(audio)

    async def events(self):
        async for line in self.process.stdout:
            event = json.loads(line)
            yield base64.b64decode(event["pcm"]) if event["type"] == "audio" else event

    async def hang_up(self, reader):
        self.process.stdin.close()
        await asyncio.wait_for(reader, 20)


def turns(caller, role):
    return [one.event["text"] for one in caller.events("turn") if one.event["role"] == role]


async def converse(command, clips):
    pipe = subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
    try:
        while json.loads(await asyncio.wait_for(process.stdout.readline(), 60))["type"] != "ready":
            pass
        caller = Caller(Agent(process), PCM_24K, ROOM_DB)
        for clip, word in zip([None, *clips], ["help", "Paris", "Friday"], strict=True):
            since_ms = (await caller.say(clip)).end_ms if clip else 0
            said = await caller.wait_for(
                lambda word=word: word in " ".join(turns(caller, "assistant")), 30_000
            )
            assert said and caller.sounds(since_ms), [one.event for one in caller.arrivals]
        await caller.hang_up()
        assert await process.wait() == 0
        return caller
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


@pytest.mark.parametrize(
    ("framework", "mode"),
    [
        ("livekit", "responses"),
        ("pipecat", "responses"),
        pytest.param("pipecat", "client", marks=pytest.mark.soak),
    ],
)
def test_it_greets_converses_and_completes_a_tool_call(server, backend, framework, mode):
    python = ROOT / ".tools" / framework / "bin/python"
    if not python.exists() and not os.environ.get("CI"):
        pytest.skip(f"{framework} is not installed. Run: make frameworks")

    def script(request):
        if not request.outputs:
            return [call("order_status", number="52")]
        assert "Friday" in request.outputs[0]
        # Pipecat's own backend marks what is to be spoken.
        return [say(f"{'>> ' if mode == 'client' else ''}Order 52 arrives on Friday.")]

    backend.script = script
    command = [python, ROOT / f"tests/frameworks/{framework}_agent.py", server.base_url, server.key]
    command += [backend.url] if mode == "client" else []
    clips = [speak(text, "kristin") for text in (SMALL_TALK, REQUEST)]
    caller = asyncio.run(converse(command, clips))
    assert not caller.events("error")
    assert [one.event["number"] for one in caller.events("tool")] == ["52"]
    assert "52" in turns(caller, "assistant")[-1]
    small_talk, request = turns(caller, "user")
    assert small_talk.strip() == SMALL_TALK and "book" in request and "52" in request
    assert "52" in backend.requests[-1].asked
