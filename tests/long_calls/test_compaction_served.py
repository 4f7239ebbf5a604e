"""A backend's summary through every process of a real server."""

import asyncio

import pytest

from antiphon.inference.link.entries import COMPOSED
from load.caller import call
from load.voices import speak
from tests.api.delegation.bench import responses
from tests.backend import say, scripted
from tests.long_calls.talk import REPLIES
from tests.server import running_server


@pytest.mark.soak
def test_a_long_input_is_summarised_by_the_backend_and_answered_from(tmp_path):
    said = [("user", "My dog is called Pepper."), *(("assistant", one) for one in 9 * REPLIES)]
    session = {"model": COMPOSED, "delegation": responses(), "antiphon": {"events": True}}
    session["input"] = [{"role": role, "content": [{"text": text}]} for role, text in said]
    question = speak("What is my dog called?")

    async def converse(server):
        async with call(server.base_url, server.key, session) as caller:
            [told] = await caller.wait_for(
                lambda: caller.events("antiphon.context.compacted"), 30_000
            )
            await caller.wait_until(caller.now_ms + 15_000)
            await caller.reply((await caller.say(question)).end_ms, timeout_ms=60_000)
        return told.event["method"], caller.answered(), caller.events("error")

    with (
        scripted(lambda request: [say("The caller's dog is called Pepper.")]) as backend,
        running_server(tmp_path, env=backend.env) as server,
    ):
        method, answer, errors = asyncio.run(converse(server))
    assert (method, errors) == ("backend", []) and "Pepper" in answer
    assert "Caller: My dog is called Pepper." in backend.requests[0].asked
    assert len(backend.requests) == 1
