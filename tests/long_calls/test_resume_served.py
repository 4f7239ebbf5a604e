"""Resume through two real gateways on one database."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy.orm import make_transient

from antiphon.api.store.tables import SessionRow
from load.network import without_candidates
from load.rtc_peer import post, rtc_peer
from tests import backend
from tests.accounts.fleet import OPERATOR_KEY, PROJECTS, kill
from tests.api import wire
from tests.api.client import calling, eventually, failure, rest, sdk, wait_until_ready
from tests.api.delegation.bench import CREATE, responses, typed
from tests.api.tools.hook import ALLOW_LOOPBACK, Answer, Hook
from tests.api.webrtc.raw import transport
from tests.api.webrtc.test_calls import assert_echoes, asynchronous, dial, expect
from tests.databases import dump, opened
from tests.long_calls.resume_calls import (
    RESUME,
    Line,
    refusal,
    resumable,
    resumed,
    resumed_when_up,
)
from tests.records.helpers import SESSIONS, TALKER, channels, get, hang_up, lines, say, transcript
from tests.server import running_server


def book_once(request):
    return [backend.say("Booked.")] if request.outputs else [backend.call("book")]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume")
    url = f"sqlite:///{folder / 'shared.db'}"
    with ExitStack() as stack, backend.scripted(book_once) as model:
        env = TALKER | ALLOW_LOOPBACK | model.env | {"ANTIPHON_DATABASE_URL": url}
        env |= {"ANTIPHON_OPERATOR_KEY": OPERATOR_KEY, "ANTIPHON_ENCRYPTION_KEY": "0" * 32}

        def start(name):
            return stack.enter_context(running_server(folder / name, "--models", "echo", env=env))

        with ThreadPoolExecutor() as pool:
            first, second = pool.map(start, ["first", "second"])
        yield SimpleNamespace(first=first, second=second, database=stack.enter_context(opened(url)))
        assert "Traceback" not in first.output() + second.output()


def operate(fleet, path, method="POST", **body):
    response = rest(fleet.first, path, method, OPERATOR_KEY, json=body or None)
    return response.raise_for_status().json()


@pytest.fixture
def project(fleet, request):
    """With room for one call."""
    made = operate(fleet, PROJECTS, name=request.node.name[-40:], limits={"concurrent_sessions": 1})
    return f"{PROJECTS}/{made['id']}"


@pytest.fixture
def key(fleet, project):
    return operate(fleet, f"{project}/api_keys", name="calls")["value"]


def rows(fleet, table, line):
    found = dump(fleet.database, table)[table]
    return [row for row in found if row.get("session_id", row.get("id")) == line.id]


def media(server):
    """`antiphon status` would take a second."""
    members = json.loads((server.data_dir / "server.json").read_text())["members"]
    return [psutil.Process(one["pid"]) for one in members if one["role"] == "media"]


@contextmanager
def frozen(processes):
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in processes:
            process.resume()


def assert_settled(fleet, line, closed):
    assert [event["sequence_number"] for event in line.history if "sequence_number" in event] == [
        *range(1, line.after + 1)
    ]
    assert line.got("session.closed") == [closed]
    eventually(lambda: rows(fleet, "sessions", line)[0]["closed_at"])
    booked_s = sum(row["seconds"] for row in rows(fleet, "ledger", line))
    assert booked_s == rows(fleet, "sessions", line)[0]["usage_s"] == closed["usage"]["seconds"]
    assert rows(fleet, "resumes", line) == rows(fleet, "checkpoint_parts", line) == []


@pytest.mark.parametrize("where", ["first", "second"])
def test_a_dropped_call_goes_on_at_either_gateway_in_its_one_slot(fleet, key, where):
    server = getattr(fleet, where)
    with resumable(fleet.first, key, store=True) as line:
        say(line, "user: My name is Ada.")
        line.cut()
    assert line.token not in str(dump(fleet.database))
    with resumed(server, line, key) as line:
        assert line.opening["rebuilt"] == (where == "second")
        assert refusal(sdk(fleet.first, key).live.connect()) == (429, "rate_limit_exceeded")
        line.assert_echoes()
        say(line, "assistant: Hello Ada.")
        assert_settled(fleet, line, hang_up(line))
    said = lines(transcript(server, line, key=key))
    assert said == ["user: My name is Ada.", "assistant: Hello Ada."]
    caller, assistant = channels(get(server, line, "/content", key).content)
    assert wire.sounding(caller) == wire.sounding(assistant) == wire.speech(5)
    assert refusal(resumed(server, line, key)) == (409, "session_closed")
    assert refusal(sdk(fleet.first, key).live.connect()) is None


@pytest.mark.parametrize("where", ["first", "second"])
def test_the_newer_connection_wins_while_a_tool_runs_once(fleet, key, where):
    with Hook(Answer(delay_s=30)) as hook:
        hook.register(fleet.first, "book", key)
        with resumable(fleet.first, key, delegation=responses()) as older:
            older.send(typed("Book it."))
            older.send(CREATE)
            eventually(lambda: hook.requests)
            with resumed(getattr(fleet, where), older, key) as line:
                assert older.ended() == 1000
                assert older.events[-1]["error"]["code"] == "connection_replaced"
                hook.release.set()
                eventually(lambda: "Booked." in str(line.events))
                closed = hang_up(line)
    assert [one["status"] for one in line.got("antiphon.tool.call")] == ["running", "completed"]
    assert len(hook.requests) == 1 and line.got("session.closed") == [closed]


def test_a_bad_resume_is_refused_and_leaves_the_call_untouched(fleet, key):
    with resumable(fleet.first) as line, resumable(fleet.first, key) as other:
        for server in fleet.first, fleet.second:
            for token in "", "rt_wrong", other.token:
                assert refusal(resumed(server, line, token=token)) == (403, "invalid_resume_token")
            assert refusal(resumed(server, line, key)) == (404, "not_found")
        for after in "-1", "1.5", "²", "9" * 30:
            assert refusal(resumed(fleet.first, line, after=after)) == (400, "invalid_value")
        body = transport() | {"token": "rt_wrong", "after": 0}
        reply = rest(fleet.second, f"{SESSIONS}/{line.id}/resume", "POST", json=body)
        assert failure(reply) == (403, "invalid_resume_token")
        with calling(fleet.first) as plain:
            refused = refusal(resumed(fleet.first, line, resume=plain.id))
            assert refused == (409, "session_not_resumable")
        line.assert_echoes()
        assert not line.got("error")


def test_a_revoked_key_cannot_resume_even_through_another(fleet, project, key):
    made = operate(fleet, f"{project}/api_keys", name="doomed")
    with resumable(fleet.first, made["value"]) as line:
        line.cut()
    operate(fleet, f"{project}/api_keys/{made['id']}", "DELETE")
    assert refusal(resumed(fleet.second, line, made["value"])) == (401, "invalid_api_key")
    assert refusal(resumed(fleet.second, line, key))[0] in (401, 409)


def test_another_gateway_waits_for_a_row_that_is_not_stored_yet(fleet):
    with ThreadPoolExecutor() as pool, calling(fleet.first) as stored:
        eventually(lambda: rows(fleet, "sessions", stored))
        late = "live_" + "0" * 32
        asked = pool.submit(rest, fleet.second, f"{SESSIONS}/{late}")
        assert not wait([asked], 0.2).done
        with fleet.database.begin() as db:
            row = db.get(SessionRow, stored.id)
            make_transient(row)
            row.id, row.closed_at = late, row.created_unix_ms // 1000
            db.add(row)
        assert asked.result().status_code == 200


def test_an_unstored_call_leaves_nothing_once_its_grace_is_over(fleet):
    phrase = "purple-otter-1729"
    session = {"store": False, "antiphon": RESUME | {"resume_grace_s": 1}}
    with resumable(fleet.first, instructions=phrase, **session) as line:
        say(line, f"user: It is {phrase}")
        eventually(lambda: phrase in str(rows(fleet, "checkpoint_parts", line)))
        line.cut()
    eventually(lambda: get(fleet.first, line).json()["close_reason"] == "connection_lost")
    assert phrase not in str(dump(fleet.database))
    assert refusal(resumed(fleet.second, line)) == (409, "session_closed")


def test_a_call_can_be_hung_up_or_deleted_from_any_gateway(fleet):
    with resumable(fleet.first) as line, resumable(fleet.first) as deleted:
        say(line, "user: One moment and")
        say(deleted, "user: green-heron-4104")
        deleted.cut()
        for server in fleet.second, fleet.second, fleet.first:
            rest(server, f"{SESSIONS}/{line.id}/hangup", "POST").raise_for_status()
        assert line.ended() == 1000 and len(line.got("session.closed")) == 1
    assert get(fleet.first, line).json()["close_reason"] == "close_requested"
    assert lines(transcript(fleet.first, line)) == ["user: One moment and"]
    rest(fleet.second, f"{SESSIONS}/{deleted.id}", "DELETE").raise_for_status()
    assert refusal(resumed(fleet.first, deleted)) == (404, "not_found")
    assert "green-heron" not in str(dump(fleet.database))


def test_the_official_clients_own_reconnection_resumes(fleet):
    def where(event):
        query, headers = {"resume": line.id, "after": line.after}, {"Antiphon-Resume-Token": token}
        return {"extra_query": query, "extra_headers": headers}

    options = {"on_reconnecting": where, "initial_delay": 0.01}
    with sdk(fleet.first) as client, client.live.connect(**options) as connection:
        connection.session.start(session={"model": "echo", "antiphon": {"resume": True}})
        line = SimpleNamespace(after=0)
        for event in connection:
            line.after = getattr(event, "sequence_number", line.after)
            if event.type == "antiphon.session.resumable":
                line.id, token = event.session_id, event.token
                connection._connection.socket.shutdown(2)
            elif event.type == "antiphon.session.resumed":
                connection.session.close()
            elif event.type == "session.closed":
                break
    assert (event.session.id, event.reason, line.after) == (line.id, "close_requested", 2)


@asynchronous
async def test_a_call_moves_between_transports_and_gateways(fleet):
    async def take_over(peer, server, after):
        offer = peer.transport | {"sdp": without_candidates(peer.transport["sdp"])}
        body = {"transport": offer, "token": known.token, "after": after}
        reply = await post(f"{server.base_url}/live/sessions/{known.id}/resume", server.key, body)
        await peer.accept(reply["transport"]["sdp"])
        assert await peer.wait_for(lambda: peer.events("antiphon.session.resumed"), 20_000)
        await assert_echoes(peer)

    async with dial(fleet.first, {"model": "echo", "antiphon": RESUME}) as first, rtc_peer() as new:
        assert await first.wait_for(lambda: first.events("antiphon.session.resumable"), 20_000)
        token = first.events("antiphon.session.resumable")[0].event["token"]
        known = SimpleNamespace(id=first.session_id, token=token, after=1, history=[])
        # An offer that never connects changes nothing.
        body = transport() | {"token": token, "after": 1}
        await post(f"{fleet.first.base_url}/live/sessions/{known.id}/resume", fleet.first.key, body)
        await assert_echoes(first)
        await take_over(new, fleet.first, 0)
        assert new.events("session.started")[0].event["session"]["id"] == known.id
        assert (await expect(first, "error"))["error"]["code"] == "connection_replaced"
        with resumed(fleet.second, known) as line:
            line.assert_echoes()
            async with rtc_peer() as last:
                await take_over(last, fleet.first, line.after)
    eventually(lambda: get(fleet.first, line).json()["close_reason"] == "remote_hangup")


def test_an_owner_that_thaws_is_fenced_off(fleet, key):
    with Hook() as hook, resumable(fleet.first, key, delegation=responses()) as older:
        hook.register(fleet.first, "book", key)
        eventually(lambda: rows(fleet, "resumes", older))
        with ExitStack() as stack:
            with frozen(media(fleet.first)):
                older.send(typed("Book it."))
                older.send(CREATE)
                known = SimpleNamespace(**vars(older), after=older.after, history=older.history)
                line = stack.enter_context(resumed(fleet.second, known, key))
            older.ended()
            assert older.events[-1]["error"]["code"] == "connection_replaced"
            line.assert_echoes()
            assert_settled(fleet, line, hang_up(line))
    assert not hook.requests and not older.got("session.closed")


def test_a_call_outlives_its_media_process_its_gateway_and_a_shutdown(fleet, key):
    with ExitStack() as stack:
        line: Line = stack.enter_context(resumable(fleet.second, key))
        plain = stack.enter_context(calling(fleet.second))
        say(line, "user: Is it open?", "assistant: Until five.")
        eventually(lambda: len(line.got("antiphon.transcript.final")) == 2)
        for process in media(fleet.second):
            process.kill()
        line.ended()
        line = resumed_when_up(stack, fleet.second, line, key)
        eventually(lambda: get(fleet.first, plain).json()["close_reason"] == "connection_lost")
        wait_until_ready(fleet.second)
        say(line, "user: And on Sunday?")
        eventually(lambda: len(line.got("antiphon.transcript.final")) == 3)
        kill(fleet.second)
        line.ended()
        line = stack.enter_context(resumed(fleet.first, line, key))
        for process in media(fleet.first):
            process.terminate()
        assert (line.ended(), line.events[-1]["error"]["code"]) == (1012, "server_shutting_down")
        line = resumed_when_up(stack, fleet.first, line, key)
        line.assert_echoes()
        assert_settled(fleet, line, hang_up(line))
    finals = [one["message"] for one in line.got("antiphon.transcript.final")]
    assert lines(finals) == ["user: Is it open?", "assistant: Until five.", "user: And on Sunday?"]
    assert transcript(fleet.first, line, key=key) == finals
