"""Forks, through the official client."""

import json
from contextlib import contextmanager

import openai
import pytest

from antiphon.api.conversation.heritage import Heritage, inherit
from antiphon.api.conversation.journal import Compacted, Configured, Metered
from antiphon.inference.link.entries import Context, Seed, Summary, Word
from load.rtc_peer import rtc_peer
from tests import backend
from tests.accounts.fleet import OPERATOR_KEY, PROJECTS
from tests.api import wire
from tests.api.client import Call, calling, eventually, rest, sdk
from tests.api.delegation.bench import CREATE, responses, typed
from tests.api.rig import Rig
from tests.api.webrtc.raw import transport
from tests.api.webrtc.test_calls import assert_echoes, asynchronous, expect
from tests.long_calls.resume_calls import refusal
from tests.records.helpers import SESSIONS, TALKER, hang_up, say
from tests.server import running_server

PCMU = {"type": "audio/pcmu", "rate": 8_000}


@pytest.fixture(scope="module")
def model():
    with backend.scripted(lambda request: [backend.say("Yes.")]) as model:
        yield model


@pytest.fixture(scope="module")
def server(tmp_path_factory, model):
    env = TALKER | model.env | {"ANTIPHON_OPERATOR_KEY": OPERATOR_KEY}
    with running_server(tmp_path_factory.mktemp("fork"), "--models", "echo", env=env) as server:
        yield server


@pytest.fixture(scope="module")
def source(server):
    session = {
        "store": True,
        "instructions": "You work in a bakery.",
        "input": [{"role": "user", "content": [{"text": "I rang before."}]}],
        "audio": {"format": PCMU, "output": {"gain_db": 0.0}},
        "delegation": responses(instructions="Look it up."),
        "antiphon": {"events": True, "timezone": "Asia/Tokyo"},
    }
    with calling(server, **session) as call:
        call.send(wire.append("instructions", "Speak French."))
        call.send({"type": "session.update", "session": {"delegation": responses(model="later")}})
        say(call, "user: My name is Ada.", "assistant: Hello Ada.")
        hang_up(call)
    return call


def opening(server, session_id, key=None):
    return sdk(server, key).live.forks.connect(session_id=session_id)


@contextmanager
def forked(server, source, **overrides):
    with opening(server, source.id) as connection:
        call = Call(connection)
        connection.session.start(session=overrides)
        call.session = call.expect("session.started")["session"]
        call.id = call.session["id"]
        yield call


def ask(call, model):
    model.requests.clear()
    call.send(typed("Who am I?"))
    call.send(CREATE)
    return eventually(lambda: model.requests)[0].body


def test_a_fork_is_a_new_session_with_the_settings_and_the_conversation(server, source, model):
    with forked(server, source) as fork:
        assert fork.id != source.id and fork.session["store"] is True
        assert fork.session["instructions"] == "You work in a bakery."
        assert fork.session["audio"]["format"] == {"type": "audio/pcm", "rate": 24_000}
        assert not fork.session["antiphon"]["events"]
        fork.assert_echoes()
        say(fork, "user: I moved to Lyon.")
        hang_up(fork)
    overrides = {"store": False, "audio": {"format": PCMU}, "delegation": responses(model="new")}
    with forked(server, fork, **overrides) as second:
        assert (second.session["store"], second.session["audio"]["format"]) == (False, PCMU)
        request = ask(second, model)
    assert fork.session["delegation"]["responses"]["model"] == "later" and request["model"] == "new"
    assert all(one in request["instructions"] for one in ("bakery", "Look it up.", "Speak French."))
    talk = [(one["role"], one["content"]) for one in request["input"]]
    said = ["I rang before.", "My name is Ada.", "Hello Ada.", "I moved to Lyon."]
    assert [text for _, text in talk if text in said] == said
    assert ("assistant", "Hello Ada.") in talk and "Asia/Tokyo" in str(talk)


@asynchronous
async def test_a_fork_over_webrtc(server, source, model):
    client = {
        "data_channel": {"allowed_client_events": ["response.item.create", "response.create"]}
    }
    async with rtc_peer() as peer:
        sessions = sdk(server).live.sessions
        reply = sessions.fork(source.id, transport=peer.transport, session={"client": client})
        await peer.accept(reply.transport.sdp)
        session = (await expect(peer, "session.started"))["session"]
        assert session["id"] == reply.session.id != source.id
        assert session["instructions"] == "You work in a bakery."
        await assert_echoes(peer)
        await peer.send({"type": "session.close"})
        assert (await expect(peer, "error"))["error"]["code"] == "event_not_allowed"
        await peer.send(typed("Who am I?"))
        await peer.send(CREATE)
        await expect(peer, "response.event")
    assert "My name is Ada." in json.dumps(model.requests[-1].body)


def test_a_bad_override_is_named_and_another_start_may_follow(server, source):
    cases = [
        ({"model": "echo"}, "immutable_field_update", "session.model"),
        ({"audio": {"output": {}}}, "immutable_field_update", "session.audio.output"),
        ({"delegation": {"type": "client"}}, "immutable_field_update", "session.delegation.type"),
        ({"client": {"data_channel": {}}}, "invalid_value", "session.client"),
        ({"stor": True}, "unknown_parameter", "session.stor"),
    ]
    with opening(server, source.id) as connection:
        call = Call(connection)
        for session, code, param in cases:
            call.send({"type": "session.start", "session": session})
            assert ((error := call.error())["code"], error["param"]) == (code, param)
        connection.session.start(session={})
        call.expect("session.started")
    with pytest.raises(openai.BadRequestError, match=r"session\.audio\.format"):
        sdk(server).live.sessions.fork(
            source.id, **transport(), session={"audio": {"format": PCMU}}
        )


def assert_refused(server, session_id, status, code, key=None):
    assert refusal(opening(server, session_id, key)) == (status, code)
    with pytest.raises(openai.APIStatusError) as refused:
        sdk(server, key).live.sessions.fork(session_id, **transport())
    assert (refused.value.status_code, refused.value.code) == (status, code)


def test_an_unstored_unfinished_or_deleted_source_is_refused(server):
    for session in {}, {"store": False}:
        with calling(server, **session) as call:
            hang_up(call)
        assert_refused(server, call.id, 409, "session_not_stored")
    with calling(server, store=True) as call:
        assert_refused(server, call.id, 409, "session_active")
    rest(server, f"{SESSIONS}/{call.id}", "DELETE").raise_for_status()
    assert_refused(server, call.id, 404, "not_found")


def test_a_fork_needs_its_projects_key_and_passes_admission(server, source):
    def operate(path, **body):
        return rest(server, path, "POST", OPERATOR_KEY, json=body).raise_for_status().json()

    project = operate(PROJECTS, name="small", limits={"concurrent_sessions": 1})
    keys = f"{PROJECTS}/{project['id']}/api_keys"
    key, narrow = operate(keys)["value"], operate(keys, scopes=["calls"])["value"]
    assert_refused(server, source.id, 404, "not_found", key)
    with calling(server, key, store=True) as own:
        hang_up(own)
    assert_refused(server, own.id, 403, "insufficient_permissions", narrow)
    with calling(server, key):
        assert_refused(server, own.id, 429, "rate_limit_exceeded", key)


def test_the_history_is_what_the_source_remembered_at_its_end():
    old = [Word("user", f"old{n}", 20 * n, 20 * n + 20) for n in range(200)]
    entries = [
        Configured({"model": "echo"}),
        Context("instructions", "Speak French."),
        Context("instructions", "Too long."),
        *old,
        Compacted("Ada wants a cake.", kept=0, pinned=0),
        Metered(4),
        Context("commentary", "It is ready.", task=7),
        Word("assistant", "Ready", 9_000, 9_200),
        Word("assistant", "now.", 9_200, 9_400),
    ]
    summary, rule, overlap, *rest = inherit(enumerate(entries), withdrawn={2}).history
    assert (summary, rule) == (Summary("Ada wants a cake."), entries[1])
    assert overlap.text.endswith("old199") and "old100" not in overlap.text
    assert rest == [Context("commentary", "It is ready."), Seed("assistant", "Ready now.")]


def test_the_engine_opens_with_the_history():
    rig, history = Rig(), [Summary("Ada wants a cake."), Seed("user", "With almonds.")]
    rig.session.heritage = Heritage({"model": "echo"}, history)
    [started] = rig.send({"type": "session.start", "session": {}})
    assert started["type"] == "session.started" and rig.sent_to_worker[0].entries[:2] == history
