"""Spoken calls whose tools are webhooks."""

import asyncio
import json
import re

import pytest
from tokenizers import Tokenizer

from antiphon.inference.composed.catalog import LANGUAGE_MODEL
from load.caller import call as dial
from load.delegation.prompts import long_instructions, session
from load.voices import speak
from tests.api.client import rest
from tests.api.tools.hook import Answer, Hook
from tests.backend import call, say, text_of

BOOK = "Books an appointment on a given day."
PATIENCE_MS = 60_000
DAYS = re.compile(r"Tuesday|Thursday")


def booking(request):
    """Like a model: books the last day named, again if it is asked again."""
    if request.outputs:
        result = json.loads(request.outputs[0])
        return [say("The diary is down." if "error" in result else f"Booked for {result['day']}.")]
    asked = " ".join(text_of(one) for one in request.body["input"] if one.get("role") == "user")
    # The first mention of a day may be today's date.
    days = DAYS.findall(asked.partition("haircut")[2])
    return [call("book", day=days[-1]) if days else say("Which day?")]


def confirm(delay_s=0):
    return lambda request: Answer(request.arguments, delay_s=delay_s)


def days(hook):
    return [request.arguments["day"] for request in hook.requests]


def converse(server, conversation, config):
    async def run():
        async with dial(server.base_url, server.key, config) as caller:
            await conversation(caller)
        assert not caller.events("error")
        return caller

    return asyncio.run(run())


async def hears(caller, text):
    found = await caller.wait_for(lambda: text in caller.answered(), PATIENCE_MS)
    assert found, (caller.heard(), caller.answered())


@pytest.mark.parametrize(
    ("pause_ms", "voice"),
    [
        (700, "kristin"),
        *(
            pytest.param(pause_ms, voice, marks=pytest.mark.soak)
            for pause_ms in (200, 450, 900)
            for voice in ("john", "bryce")
        ),
    ],
)
def test_a_correction_makes_one_booking_and_the_right_one(server, backend, pause_ms, voice):
    clip = speak(f"Please book me a haircut on Tuesday. <{pause_ms}> No, Thursday.", voice)

    async def conversation(caller):
        await caller.say(clip, 200)
        await hears(caller, "Booked for")
        await caller.quiet()

    backend.script = booking
    with Hook(confirm()) as hook:
        hook.register(server, "book", description=BOOK)
        caller = converse(server, conversation, session(metadata={"customer": "c_81"}))
    assert days(hook) == ["Thursday"], caller.heard()
    assert "Booked for Thursday." in caller.answered() and "Tuesday" not in caller.answered()
    event = hook.requests[0].event
    assert event["data"]["metadata"] == {"customer": "c_81"}
    (record,) = rest(server, f"/v1/tool_calls?session_id={event['data']['session_id']}").json()[
        "data"
    ]
    assert (record["id"], record["status"]) == (event["id"], "completed")


def test_okay_and_chat_while_a_tool_hangs_leave_one_booking(server, backend):
    texts = "Please book me a haircut on Thursday.", "Okay.", "What is the capital of France?"
    request, okay, question = (speak(text, "kristin") for text in texts)

    async def conversation(caller):
        await caller.say(request, 200)
        assert await caller.wait_for(lambda: hook.requests, PATIENCE_MS), caller.heard()
        await caller.quiet(300)
        await caller.wait_until((await caller.say(okay)).end_ms + 1_500)
        await caller.quiet(300)
        await caller.say(question)
        await hears(caller, "Paris")
        assert not re.search(r"booked|confirmed|Thursday", caller.answered(), re.IGNORECASE)
        hook.release.set()
        await hears(caller, "Booked for Thursday.")
        await caller.quiet()

    backend.script = booking
    with Hook(confirm(delay_s=110)) as hook:
        hook.register(server, "book", description=BOOK, timeout_ms=120_000)
        caller = converse(server, conversation, session())
    assert days(hook) == ["Thursday"] and caller.answered().count("Booked") == 1
    assert len(caller.events("session.delegation.created")) == 1


def test_a_prompt_of_8000_tokens_works_and_the_caller_hears_of_a_failed_tool(server, backend):
    instructions = long_instructions(8_000)
    tokenizer = Tokenizer.from_file(str(LANGUAGE_MODEL.converted / "tokenizer.json")).compile()
    assert len(tokenizer.encode(instructions).ids) >= 8_000
    texts = "What is the capital of France?", "Please book me a haircut on Thursday."
    question, request = (speak(text, "kristin") for text in texts)

    async def conversation(caller):
        await caller.say(question, 200)
        await hears(caller, "Paris")
        await caller.quiet(300)
        await caller.say(request)
        await hears(caller, "The diary is down.")

    backend.script = booking
    with Hook(Answer(b"Oops", 500)) as hook:
        hook.register(server, "book", description=BOOK)
        converse(server, conversation, session(instructions))
    assert days(hook) == ["Thursday"] and backend.prefills
    for sent in backend.prefills + backend.requests:
        assert instructions in sent.body["instructions"] and sent.tools == ["book"]
