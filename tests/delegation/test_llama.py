"""Nothing scripted: speech, the composed engine, llama.cpp with a real model, and a webhook."""

import asyncio
import os

import pytest

from load.caller import call
from load.delegation import llama
from load.delegation.prompts import session
from load.voices import speak
from tests.api.tools.hook import Answer, Hook

SHOP = "You help the callers of a shop. Use the functions to look things up."
NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


@pytest.fixture(scope="module", autouse=True)
def real_backend(tmp_path_factory, llama_port):
    if not llama.program() and not os.environ.get("CI"):
        pytest.skip(llama.MISSING)
    with llama.llama_server(llama_port, tmp_path_factory.mktemp("llama") / "log"):
        yield


def ask(server, config, until):
    clip = speak("Look up order 52.", "kristin")

    async def converse():
        async with call(server.base_url, server.key, config) as caller:
            await caller.say(clip, 200)
            await caller.wait_for(lambda: caller.events(until) or caller.events("error"), 120_000)
        assert caller.events(until) and not caller.events("error"), caller.arrivals[-5:]
        return caller

    return asyncio.run(converse())


def test_a_real_model_calls_a_tool_and_its_answer_is_spoken(server):
    config = session(SHOP)
    config["delegation"]["responses"] = {"model": "llama", "max_output_tokens": 48}
    with Hook(Answer({"status": "shipped"})) as hook:
        hook.register(server, "order_status", description="Looks up an order.", parameters=NUMBER)
        caller = ask(server, config, "antiphon.delegation.ended")
    assert [request.arguments for request in hook.requests] == [{"number": 52}], caller.answered()
    assert "shipped" in caller.answered()


@pytest.mark.soak
def test_a_real_model_answers_a_decision_in_its_form(server):
    choices = [{"value": "orders"}, {"value": "jobs"}]
    question = {"type": "choice", "instructions": "What is the call about?", "choices": choices}
    config = session(SHOP, delegate="always")
    config["delegation"] = {
        "type": "decisions",
        "decisions": {"model": "llama", "questions": [question]},
    }
    (event,) = ask(server, config, "decision.event").events("decision.event")
    (answer,) = event.event["event"]["decision"]["answers"]
    assert {"value": answer["choice"]} in choices and 0.5 <= answer["confidence"] <= 1
