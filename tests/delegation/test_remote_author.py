"""The composed engine with its replies written by llama.cpp's server."""

import asyncio
import os
import subprocess
from contextlib import ExitStack

import pytest

from antiphon.inference.composed.remote_author import _alternating
from load.caller import call
from load.conversation.cases import SHORT_REPLIES
from load.delegation import llama
from load.voices import speak
from tests.server import PROGRAM, running_server, server_env


def settings(port):
    url = f"http://127.0.0.1:{port}/v1"
    return {"ANTIPHON_LANGUAGE_MODEL_URL": url, "ANTIPHON_LANGUAGE_MODEL": "any-name"}


def test_a_call_is_answered_by_the_server_and_outlives_it(tmp_path):
    if not llama.program() and not os.environ.get("CI"):
        pytest.skip(llama.MISSING)
    port, clip = llama.free_port(), speak("What is the capital of France?", "kristin")

    async def ask(server, expected):
        config = {"model": "gpt-live-1", "instructions": SHORT_REPLIES}
        async with call(server.base_url, server.key, config) as caller:

            def said():
                deltas = caller.events("session.output_transcript.delta")
                return "".join(arrival.event["delta"] for arrival in deltas)

            await caller.say(clip, 200)
            await caller.wait_for(lambda: expected in said(), 60_000)
        assert expected in said() and not caller.events("error")

    with ExitStack() as writing:
        writing.enter_context(llama.llama_server(port, tmp_path / "log"))
        with running_server(tmp_path, env=settings(port)) as server:
            asyncio.run(ask(server, "Paris"))
            writing.close()
            asyncio.run(ask(server, "Sorry"))
            assert "The language model's server gave no usable answer" in server.output()


def test_a_server_that_is_not_there_stops_the_start(tmp_path):
    env = server_env(tmp_path, settings(llama.free_port()))
    command = [PROGRAM, "serve", "--port", "0"]
    ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 1
    assert "Check ANTIPHON_LANGUAGE_MODEL_URL" in ended.stderr.splitlines()[-1]


def test_messages_alternate_as_strict_templates_demand():
    messages = [
        ("system", "a"),
        ("system", "b"),
        ("assistant", "c"),
        ("system", "d"),
        ("user", "e"),
    ]
    assert [tuple(message.values()) for message in _alternating(messages)] == [
        ("system", "a\nb"),
        ("user", "[The call begins.]"),
        ("assistant", "c"),
        ("user", "[Note] d\ne"),
    ]
