"""api's side: routes, replicas, faults, and the shapes that real backends send."""

import asyncio
import base64
import io
import json
import math
import threading
import wave
from contextlib import ExitStack

import pytest
from openai.types.decision import Decision
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from antiphon.api.delegation import jobs
from antiphon.api.delegation.backend.client import Backends
from antiphon.api.delegation.backend.events import Normaliser
from antiphon.api.delegation.backend.executor import LONG_PROMPT_CHARS, Executor
from antiphon.api.delegation.backend.routes import Route, Routes, RoutesError
from antiphon.api.delegation.tools.interface import Tool
from tests import backend as fake
from tests.api.delegation.bench import LOOKUP, TOPIC
from tests.backend import die, item, pause, raw, say, scripted, stall, status

pytestmark = pytest.mark.anyio

REQUEST = {"model": "thinker", "instructions": "", "input": [{"role": "user", "content": "Hello"}]}
MOOD = {"type": "score", "instructions": "Mood?", "levels": [{"label": x} for x in "abc"]}
ANGRY = {"type": "predicate", "instructions": [{"type": "input_text", "text": "Angry?"}]}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def backend():
    with scripted() as backend:
        yield backend


class Api:
    """The executor, with a project that has these tools."""

    def __init__(self, *backends, tools=(), mapped=None):
        default = Route(tuple(one.url for one in backends), fake.KEY)
        self._executor = Executor(Backends(Routes(default, mapped or {}, 0.3)), self, self.own)
        self._tools, self.called = tools, []

    async def own(self, project_id):
        return None

    async def registered(self, project_id):
        return list(self._tools)

    async def call(self, call):
        self.called.append(call)

    async def do(self, job, session_id="live_1", start_by_s=math.inf):
        news = []
        order = jobs.Order(session_id, 1, "proj_1", job, start_by_s)
        await self._executor.carry_out(order, news.append)
        assert [jobs.is_last(one) for one in news] == [False] * (len(news) - 1) + [True]
        return [one for one in news if not isinstance(one, jobs.Spent)]

    async def ask(self, session_id="live_1", acts=False, **request):
        """Returns the failure, if any."""
        last = (await self.do(jobs.Respond(REQUEST | request, None, "resp_1", acts), session_id))[
            -1
        ]
        return last if isinstance(last, jobs.Failure) else None

    async def decide(self, *questions, items=()):
        return (await self.do(jobs.Decide("judge", list(questions), "", list(items), [], "noon")))[
            0
        ]


def routes(monkeypatch, **variables):
    for name in "URL", "KEY", "MODELS", "TIMEOUT_S":
        monkeypatch.setenv(f"ANTIPHON_BACKEND_{name}", variables.get(name, ""))
    return Routes.from_environment()


def test_names_map_to_backends_and_the_default_key_goes_to_no_other(monkeypatch):
    models = {"gpt-*": "qwen", "gpt-big": {"url": "https://b/v1/", "body": {"top_k": 1}}}
    found = routes(monkeypatch, URL="http://a/v1, http://c/v1", KEY="k", MODELS=json.dumps(models))
    default = "http://a/v1", "http://c/v1"
    assert found.find("other") == Route(default, "k")
    assert found.find("gpt-5.6-luna") == Route(default, "k", "qwen")
    assert found.find("gpt-big") == Route(("https://b/v1",), None, None, {"top_k": 1})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "ftp://host/v1"),
        ("URL", "http://host:port/v1"),
        ("KEY", "s3cret\nmore"),
        ("MODELS", "gpt=qwen"),
        ("MODELS", '{"a": {"link": "s3cret"}}'),
        ("MODELS", '{"a": {"url": "host", "key": "s3cret"}}'),
        ("TIMEOUT_S", "soon"),
        ("TIMEOUT_S", "nan"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, name, value):
    with pytest.raises(RoutesError, match=f"^ANTIPHON_BACKEND_{name} ") as caught:
        routes(monkeypatch, **{name: value})
    assert "s3cret" not in str(caught.value)


async def test_a_mapped_name_reaches_its_own_backend_and_others_go_unchanged(backend):
    with scripted() as other:
        api = Api(backend, mapped={"big": Route((other.url,), None, "qwen", {"temperature": 0})})
        assert not await api.ask(model="big") and not await api.ask(model="small")
    [mapped], [plain] = other.requests, backend.requests
    assert (mapped.body["model"], mapped.body["temperature"]) == ("qwen", 0)
    assert plain.body["model"] == "small" and "authorization" not in mapped.headers


async def test_a_session_stays_on_one_replica_and_moves_once_when_that_dies():
    with ExitStack() as stack:
        replicas = [stack.enter_context(scripted()) for _ in range(3)]
        api = Api(*replicas)
        await api.do(jobs.Respond(REQUEST, None, None, False))
        [home] = [one for one in replicas if one.prefills]
        # A new api finds the same one.
        assert not await api.ask() and not await Api(*replicas).ask() and len(home.requests) == 2
        home.script = lambda request: [say("Half"), die()]
        assert (await api.ask()).code == "backend_failed"
        home.kill()
        for one in api, Api(*replicas), api:
            assert not await one.ask()
        assert sorted(len(one.requests) for one in replicas if one is not home) == [0, 3]
        for number in range(30):
            assert not await api.ask(f"live_{number}")
        assert all(one.requests for one in replicas)


@pytest.mark.parametrize(("acts", "tries"), [(False, 2), (True, 1)])
async def test_a_request_that_may_have_acted_is_not_repeated(acts, tries):
    with scripted(lambda r: [status(500)]) as one, scripted(lambda r: [status(500)]) as two:
        assert (await Api(one, two).ask(acts=acts)).code == "backend_failed"
    assert len(one.requests + two.requests) == tries


@pytest.mark.parametrize(
    ("steps", "code", "said"),
    [
        ([status(401, f"Wrong key: {fake.KEY}")], "backend_unavailable", "refused our key"),
        ([status(404, "No model 'thinker'")], "backend_rejected", "No model 'thinker'"),
        ([status(429)], "backend_rate_limited", "429"),
        ([status(307)], "backend_rejected", "307"),
        ([stall()], "backend_timeout", "stalled"),
        ([*[raw({"type": "keepalive"}), pause(0.1)] * 100], "backend_timeout", "stalled"),
        ([raw("<html>")], "backend_failed", "no JSON"),
        ([raw("[DONE]")], "backend_failed", "broke off"),
        ([raw({"error": {"message": "Out of memory"}})], "backend_failed", "Out of memory"),
        ([raw({"type": "error", "message": "Oops"})], "backend_failed", "Oops"),
        ([raw({"type": "response.failed", "response": {"error": None}})], "backend_failed", ""),
        ([raw({"type": "response.output_text.delta", "delta": 7})], "backend_failed", "malformed"),
        ([raw({"type": "response.output_item.done"})], "backend_failed", "malformed"),
        ([item(type="function_call")], "backend_failed", "malformed"),
        ([say("x" * 600_000)], "backend_failed", "too large"),
    ],
)
async def test_each_fault_has_its_code_and_the_next_request_works(backend, steps, code, said):
    api, backend.script = Api(backend), lambda request: steps
    failure = await api.ask()
    assert failure.code == code and said in failure.message and fake.KEY not in failure.message
    backend.script = lambda request: [say("Fine.")]
    assert not await api.ask()


@pytest.mark.parametrize(
    "words",
    [
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "This model's maximum context length is 4096 tokens.",
        "Your input exceeds the context window of this model.",
    ],
)
async def test_a_full_context_is_told_from_other_refusals(backend, words):
    backend.script = lambda request: [status(400, words)]
    assert (await Api(backend).ask()).too_long


async def test_a_backend_that_is_down_is_named_by_its_setting(backend):
    backend.kill()
    failure = await Api(backend).ask()
    assert failure.code == "backend_unavailable" and "ANTIPHON_BACKEND_URL" in failure.message


async def test_registered_tools_join_the_request_unless_the_session_leaves_them_out(backend):
    tools = [Tool(name, "Registered.", {"type": "object"}, False) for name in ("book", "lookup")]
    api, request = Api(backend, tools=tools), REQUEST | {"tools": [LOOKUP, {"type": "web_search"}]}
    for names in None, ["book"]:
        offered, *_ = await api.do(jobs.Respond(request, names, "resp_1", False))
        assert [one.name for one in offered.webhooks] == (names or ["book", "lookup"])
    assert [one.tools for one in backend.requests] == [["book", "lookup", "web_search"]] * 2
    descriptions = [one.body["tools"][1]["description"] for one in backend.requests]
    assert descriptions == ["Registered.", LOOKUP["description"]]


@pytest.mark.parametrize(("chars", "waits"), [(10, False), (LONG_PROMPT_CHARS, True)])
async def test_a_request_waits_for_the_prefill_of_a_long_prompt_only(backend, chars, waits):
    api, request = Api(backend), REQUEST | {"instructions": "x" * chars}
    backend.prefill = [pause(read := threading.Event()), say("Yes")]
    warming = asyncio.create_task(api.do(jobs.Respond(request, None, None, True)))
    asking = asyncio.create_task(api.ask(**request))
    await asyncio.wait([asking], timeout=0.2 if waits else 20)
    assert asking.done() != waits
    read.set()
    await asyncio.gather(warming, asking)
    assert len(backend.requests) == len(backend.prefills) == 1


async def test_an_order_that_waited_out_a_freeze_is_not_carried_out():
    api, job = Api(), jobs.Invoke(None, "call_1", "book", "{}", {}, None)
    assert await api.do(job, start_by_s=0) == [jobs.API_LOST] and not api.called


async def test_audio_goes_as_a_wav_with_the_callers_words(backend):
    await Api(backend).do(
        jobs.Respond(json.loads(json.dumps(REQUEST)), None, "r", False, b"12" * 9)
    )
    text, audio = backend.requests[0].body["input"][-1]["content"]
    data = base64.b64decode(audio["audio_url"].removeprefix("data:audio/wav;base64,"))
    with wave.open(io.BytesIO(data)) as file:
        assert (text["text"], file.getframerate(), file.readframes(99)) == (
            "Hello",
            24_000,
            b"12" * 9,
        )


def test_a_sparse_stream_like_llama_cpps_is_filled_out_to_the_official_types():
    done = {"id": "fc_1", "type": "function_call", "name": "f", "call_id": "c", "arguments": ""}
    usage = {"input_tokens": 5, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 4}}
    given = [
        {
            "type": "response.content_part.added",
            "item_id": "m",
            "part": {"type": "output_text", "text": ""},
        },
        {"type": "response.output_text.delta", "item_id": "m", "delta": "Wait."},
        {"type": "response.output_item.added", "item": dict(done)},
        {"type": "response.function_call_arguments.delta", "delta": "{}", "item_id": "fc_1"},
        {"type": "response.output_item.done", "item": done},
        {"type": "response.completed", "response": {"status": "completed", "usage": usage}},
    ]
    normalise = Normaliser("resp_1", REQUEST)
    events = [event for one in given for event in normalise(one)]
    TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert events[0]["type"] == "response.created" and done["status"] == "completed"
    assert [event["sequence_number"] for event in events] == list(range(7))


def test_an_image_too_large_to_pass_on_is_left_out():
    image = {"id": "i", "type": "image_generation_call", "result": "A" * (2 << 20)}
    Normaliser("resp_1", REQUEST)({"type": "response.output_item.done", "item": image})
    assert image["result"] == ""


async def test_answers_come_in_order_with_probabilities_that_sum_to_one(backend):
    given = zip(
        ("q1", "q2", "q3"), ("repairs", "c", False), ("likely", "unsure", "certain"), strict=True
    )
    reply = {key: {"answer": answer, "confidence": sure} for key, answer, sure in given}
    backend.script = lambda request: [say(json.dumps(reply))]
    image = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
    stored = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_json", "data": {}}, image],
    }
    decided = await Api(backend).decide(TOPIC, MOOD, ANGRY, items=[stored])
    topic, mood, angry = Decision.model_validate(decided.decision, strict=True).answers
    assert (topic.name, topic.choice, topic.confidence) == ("topic", "repairs", 0.8)
    assert [one.probability for one in mood.probabilities] == [0.2667, 0.2667, 0.4667]
    assert mood.score == pytest.approx(1.2, abs=0.001)
    assert angry.probability == 0.02
    [request] = backend.requests
    schema = request.body["text"]["format"]["schema"]["properties"]
    assert schema["q1"]["properties"]["answer"]["enum"] == ["billing", "repairs"]
    assert request.body["input"][0]["content"][1]["image_url"] == image["image_url"]


async def test_a_refusal_is_an_answer_and_nonsense_is_a_failure(backend):
    api = Api(backend)
    backend.script = lambda request: [raw({"type": "response.refusal.delta", "delta": "No."})]
    assert (await api.decide(TOPIC)).decision["answers"] == [{"name": "topic", "type": "refusal"}]
    for nonsense in (
        "Billing, I think.",
        '{"q1": {"answer": "cats", "confidence": "likely"}}',
        '{"q1": 4}',
    ):
        backend.script = lambda request, text=nonsense: [say(text)]
        assert (await api.decide(TOPIC)).code == "backend_failed"


@pytest.mark.parametrize("start", ["Yes", '{"q1": ' * 40], ids=["prose", "endless"])
async def test_a_backend_that_ignores_text_format_is_asked_in_the_chat_form(
    backend, monkeypatch, start
):
    monkeypatch.setattr(fake, "fault_in", lambda body: None)
    good = json.dumps({"q1": {"answer": True, "confidence": "certain"}}, indent=8)
    backend.script = lambda request: (
        [say(good)] if "response_format" in request.body else [say(start), fake.stall()]
    )
    api = Api(backend)
    for _ in range(2):
        assert (await api.decide(ANGRY)).decision["answers"][0]["probability"] == 0.98
    assert ["response_format" in one.body for one in backend.requests] == [False, True, True]
