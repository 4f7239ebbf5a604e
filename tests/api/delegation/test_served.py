"""Delegation through a real server and the official client, with typed input for the caller."""

import json
import os
import signal
import subprocess
import threading

import pytest

from tests.api import processes, wire
from tests.api.client import calling, connected, eventually, rest, stored, wait_until_ready
from tests.api.delegation.bench import DECISIONS, LOOKUP, output, responses, trigger, typed
from tests.api.tools.hook import ALLOW_LOOPBACK, Answer, Hook
from tests.backend import KEY, call, die, pause, say, scripted, stall, status
from tests.server import PROGRAM, running_server, server_env


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with scripted() as backend:
        env = backend.env | ALLOW_LOOPBACK | {"ANTIPHON_BACKEND_TIMEOUT_S": "0.5"}
        with running_server(
            tmp_path_factory.mktemp("served"), "--models", "echo", env=env
        ) as server:
            yield server, backend


@pytest.fixture
def server(served):
    return served[0]


@pytest.fixture
def backend(served):
    served[1].requests.clear()
    served[1].prefills.clear()
    return served[1]


@pytest.fixture
def key(server, request):
    """Of a project with no tools yet."""
    made = server.command("keys", "create", "--project", request.node.originalname[:40], "--json")
    return json.loads(made)["key"]


def ask(line, text):
    line.send(typed(text))
    line.send({"type": "response.create"})


def nested(line, kind):
    events = (one["event"] for one in line.events if one["type"] == "response.event")
    return [event for event in events if event["type"] == kind]


def text(line):
    return "".join(event["delta"] for event in nested(line, "response.output_text.delta"))


def errors(line):
    return [event["error"] for event in line.events if event["type"] == "error"]


def test_two_calls_answered_in_reverse_order_get_one_continuation(server, backend):
    both = [call("lookup", call_id="a", order=1), call("lookup", call_id="b", order=2)]
    backend.script = lambda request: [say("Both shipped.")] if request.outputs else both
    settings = responses(tools=[LOOKUP], reasoning={"effort": "low"}, max_output_tokens=200)
    with calling(server, delegation=settings, instructions="Sell bread.") as line:
        eventually(lambda: backend.prefills)
        ask(line, "Where are orders 1 and 2?")
        eventually(lambda: nested(line, "response.completed"))
        for event in output("b", "two"), output("a", "one"), {"type": "response.create"}:
            line.send(event)
        eventually(lambda: len(nested(line, "response.completed")) == 2)
        assert text(line) == "Both shipped." and not errors(line)
    [prefill], (first, second) = backend.prefills, backend.requests
    assert second.outputs == ["one", "two"]
    assert second.body["input"][: len(first.body["input"])] == first.body["input"]
    for name in "model", "instructions", "tools", "reasoning", "prompt_cache_key":
        assert prefill.body[name] == first.body[name] == second.body[name]
    assert "Sell bread." in first.body["instructions"] and first.body["max_output_tokens"] == 200
    assert first.body["store"] is False and first.headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([say("Your order is"), die()], "backend_failed"),
        ([say("Your order is"), stall()], "backend_timeout"),
        ([status(429)], "backend_rate_limited"),
    ],
)
def test_a_backend_fault_ends_one_delegation_and_the_next_works(server, backend, steps, code):
    backend.script = lambda request: steps if "first" in request.asked else [say(" Fine.")]
    with calling(server, delegation=responses()) as line:
        ask(line, "The first question")
        assert [error["code"] for error in eventually(lambda: errors(line))] == [code]
        assert len(nested(line, "response.failed")) == 1
        ask(line, "Another")
        eventually(lambda: nested(line, "response.completed"))
        assert text(line).endswith("Fine.") and len(errors(line)) == 1


def test_a_registered_function_is_posted_and_the_other_goes_to_the_client(server, backend, key):
    mixed = [call("book", day="Thursday"), call("lookup", call_id="mine", order=7)]
    backend.script = lambda request: [say("Done.")] if request.outputs else mixed
    own = {"metadata": {"customer": "c-42"}, "timezone": "Asia/Tokyo"}
    with Hook(Answer({"booked": True})) as hook:
        hook.register(server, "book", key, description="Books a day.")
        with calling(server, key, delegation=responses(tools=[LOOKUP]), antiphon=own) as line:
            ask(line, "Book Thursday, and where is order 7?")
            eventually(lambda: nested(line, "response.completed"))
            line.send(output("mine", "shipped"))
            line.send({"type": "response.create"})
            eventually(lambda: text(line) == "Done.")
            assert "Thursday" not in json.dumps(line.events)
        with calling(server, delegation=responses()) as other:
            ask(other, "Book Thursday")
            eventually(lambda: nested(other, "response.completed"))
    [posted], (first, second, elsewhere) = hook.requests, backend.requests
    assert posted.arguments == {"day": "Thursday"}
    assert line.id.encode() in posted.body and b"c-42" in posted.body
    assert first.tools == ["book", "lookup"] and elsewhere.tools == []
    assert [json.loads(second.outputs[0]), second.outputs[1]] == [{"booked": True}, "shipped"]
    assert "c-42" not in json.dumps(second.body) and "UTC+09:00" in json.dumps(first.body["input"])


def test_a_tool_runs_once_though_api_dies_during_it(server, backend, key):
    backend.script = lambda request: [say("Over.")] if request.outputs else [call("book", day=1)]
    with Hook(Answer(delay_s=60)) as hook:
        hook.register(server, "book", key, timeout_ms=1_500)
        with calling(server, key, delegation=responses()) as line:
            ask(line, "Book it")
            eventually(lambda: hook.requests)
            os.kill(processes.pid(server, "api"), signal.SIGKILL)
            line.assert_echoes()
            eventually(lambda: text(line) == "Over.")
    assert len(hook.requests) == 1 and "error" in json.loads(backend.requests[-1].outputs[0])


def test_a_request_waits_out_a_short_freeze_of_api_and_the_audio_goes_on(server, backend):
    backend.script = lambda request: [say("Here.")]
    wait_until_ready(server)
    with calling(server, delegation=responses()) as line:
        with processes.frozen(server, "api"):
            ask(line, "Anyone?")
            line.assert_echoes()
            assert not backend.requests
        eventually(lambda: text(line) == "Here.")
    assert len(backend.requests) == 1


@pytest.mark.soak
def test_a_long_freeze_of_api_fails_the_delegation_and_it_does_not_run_later(server, backend):
    backend.script = lambda request: [say("Here.")]
    with calling(server, delegation=responses()) as line:
        with processes.frozen(server, "api"):
            ask(line, "Anyone?")
            assert eventually(lambda: errors(line))[0]["code"] == "server_unavailable"
            line.assert_echoes()
        ask(line, "And now?")
        eventually(lambda: text(line) == "Here.")
    assert [request.asked for request in backend.requests] == ["And now?"]


def test_closing_lets_a_response_finish_and_hanging_up_stops_it(server, backend):
    go_on = threading.Event()
    backend.script = lambda request: [say("One"), pause(go_on), say(" two.")]
    with calling(server, delegation=responses()) as line:
        ask(line, "Count")
        eventually(lambda: text(line))
        rest(server, f"/v1/live/sessions/{line.id}/hangup", "POST")
        eventually(lambda: backend.requests[0].abandoned)
    with calling(server, delegation=responses()) as line:
        ask(line, "Count")
        eventually(lambda: text(line))
        line.send({"type": "session.close"})
        line.send({"type": "response.create"})
        assert eventually(lambda: errors(line))[0]["code"] == "session_closed"
        go_on.set()
        assert line.ended() == 1000
    assert text(line) == "One two." and line.events[-1]["type"] == "session.closed"


def test_a_decision_is_evaluated_with_structured_output(server, backend):
    answers = {"q1": {"answer": "billing", "confidence": "likely"}}
    backend.script = lambda request: [say(json.dumps(answers))]
    with calling(server, delegation=DECISIONS) as line:
        line.connection.decision.item.create(item={"role": "user", "content": "A double charge"})
        line.expect("decision.item.created")
        line.connection.decision.create(event_id="first")
        created, result = line.expect("session.delegation.created"), line.expect("decision.event")
    assert created["client_event_id"] == "first"
    assert result["delegation_id"] == created["delegation"]["id"]
    assert result["event"]["decision"]["answers"][0]["choice"] == "billing"
    assert any("A double charge" in request.asked for request in backend.requests)


def test_prompts_and_credentials_stay_out_of_the_record(server):
    mcp = {
        "type": "mcp",
        "server_label": "crm",
        "authorization": "t0ken",
        "headers": {"X": "t0ken"},
    }
    settings = responses(instructions="The vault code is 7.", tools=[mcp])
    with calling(server, delegation=settings) as line:
        record = json.dumps(stored(server, line))
    body = {"session": {"model": "echo", "delegation": settings}}
    secret = rest(server, "/v1/live/client_secrets", "POST", json=body)
    assert "crm" in record and "vault" not in record
    assert "t0ken" not in record + json.dumps(line.events) + secret.text + server.output()


def test_a_browser_sees_what_it_is_allowed_and_cannot_change_the_metadata(server, backend, key):
    backend.script = lambda request: [say("Booked.")] if request.outputs else [call("book")]
    allowed = [{"type": "error"}, {"type": "session.updated"}]
    allowed += [{"type": "response.event", "response_event": "response.output_text.delta"}]
    session = {
        "model": "echo",
        "delegation": responses(instructions="Private."),
        "antiphon": {"metadata": {"customer": "mine"}},
        "client": {"data_channel": {"allowed_server_events": allowed}},
    }
    minted = rest(server, "/v1/live/client_secrets", "POST", key, json={"session": session}).json()
    forged = {"antiphon": {"metadata": {"customer": "theirs"}}}
    with Hook() as hook:
        hook.register(server, "book", key)
        with connected(server, minted["value"]) as line:
            line.send(wire.start(**forged))
            line.send({"type": "session.update", "session": forged})
            line.send(wire.start(delegation={"type": "client"}))
            for change in {"delegation": responses(model="dear")}, {"triggers": [trigger("input")]}:
                line.send({"type": "session.update", "session": change})
            assert [line.error()["code"] for _ in range(5)] == ["immutable_field_update"] * 5
            fake = {"type": "function_call", "call_id": "a", "name": "book", "arguments": "{}"}
            line.send({"type": "response.item.create", "item": fake})
            line.send(output("a", "Paid in full."))
            assert [line.error()["param"] for _ in range(2)] == ["item.type", "item.call_id"]
            line.send({"type": "session.update", "session": {}})
            shown = json.dumps(line.expect("session.updated"))
            ask(line, "Book it")
            assert line.expect("response.event")["event"]["delta"] == "Booked."
    assert "Private" not in shown and "mine" not in shown
    assert b'"mine"' in hook.requests[0].body and b"theirs" not in hook.requests[0].body


def test_a_secret_that_lists_session_update_lets_its_browser_change_the_backend(server, key):
    client = {"data_channel": {"allowed_client_events": ["session.update"]}}
    session = {"model": "echo", "delegation": responses(), "client": client}
    minted = rest(server, "/v1/live/client_secrets", "POST", key, json={"session": session}).json()
    with connected(server, minted["value"]) as line:
        line.expect("session.started")
        line.expect("info")
        line.send({"type": "session.update", "session": {"delegation": responses(model="other")}})
        assert line.expect("session.updated")["session"]["delegation"] == responses(model="other")


def test_with_no_backend_the_call_works_and_the_error_names_the_setting(echo_server):
    with calling(echo_server, delegation=responses()) as line:
        line.assert_echoes()
        assert not errors(line)
        ask(line, "Hello?")
        [error] = eventually(lambda: errors(line))
        assert error["code"] == "backend_not_configured"
        assert "ANTIPHON_BACKEND_URL" in error["message"]
        line.assert_echoes()


def test_serve_refuses_a_bad_backend_setting(tmp_path):
    env = server_env(tmp_path, {"ANTIPHON_BACKEND_URL": "localhost:8080"})
    command = [PROGRAM, "serve", "--port", "0", "--models", "echo"]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "ANTIPHON_BACKEND_URL needs base URLs" in result.stderr


def test_a_backend_hangs_up_by_its_function_or_by_its_verdict(server, backend):
    backend.script = lambda request: [say("Goodbye."), call("end_call")]
    with calling(server, delegation=responses(), antiphon={"end_call": True}) as line:
        ask(line, "That is all")
        assert line.ended() == 1000 and text(line) == "Goodbye." and not errors(line)
        assert line.events[-1]["reason"] == "close_requested"
    assert [request.tools for request in backend.requests] == [["end_call"]]

    backend.script = lambda request: [say('{"q1": {"answer": true, "confidence": "certain"}}')]
    with calling(server, antiphon={"end_call": True, "events": True}) as line:
        line.send({"type": "antiphon.turn.create", "text": "Bye"})
        assert line.ended() == 1000 and not errors(line)
        assert line.events[-1]["reason"] == "close_requested"
    assert "Caller: Bye\nAssistant: Bye" in backend.requests[-1].asked
