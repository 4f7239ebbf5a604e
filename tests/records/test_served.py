"""Records through a real server on each database: with a folder on one, a bucket on the other."""

import json
import socket

import pytest

from tests.api import wire
from tests.api.client import calling, eventually, failure, rest, sdk
from tests.api.delegation.bench import LOOKUP, output, responses, typed
from tests.api.tools.hook import ALLOW_LOOPBACK, Answer, Hook
from tests.backend import call as tool_call
from tests.backend import say as backend_says
from tests.backend import scripted
from tests.databases import dump, opened
from tests.records.bucket import fake_bucket
from tests.records.helpers import (
    EVENTS,
    SESSIONS,
    TALKER,
    channels,
    errors,
    finals,
    get,
    hang_up,
    lines,
    say,
    transcript,
)
from tests.server import running_server

TURNS = [
    "user: When do you open?",
    "assistant: At nine.",
    "user: And on Sundays?",
    "assistant: We are shut.",
    "user: Thank you.",
]


def use_a_tool(request):
    if request.outputs:
        return [backend_says("It is done.")]
    return [tool_call(request.asked.split()[0], about=request.asked)]


@pytest.fixture(scope="module")
def server(databases, tmp_path_factory):
    with databases.fresh() as url, fake_bucket() as bucket, scripted(use_a_tool) as backend:
        env = {"ANTIPHON_DATABASE_URL": url} | TALKER | ALLOW_LOOPBACK | backend.env
        env |= bucket.env if url.startswith("postgresql") else {}
        folder = tmp_path_factory.mktemp("records")
        with running_server(folder, "--models", "echo", env=env) as server, opened(url) as database:
            server.bucket, server.database, server.url = bucket, database, url
            yield server


def nested(call, kind):
    return [one for one in call.events if one.get("event", {}).get("type") == kind]


def test_all_messages_and_the_usage_are_stored_when_the_client_is_killed(server):
    with calling(server, antiphon=EVENTS) as call:
        say(call, *TURNS)
        eventually(lambda: finals(call))
        assert transcript(server, call)[:1] == finals(call)[:1]
        call.connection._connection.socket.shutdown(socket.SHUT_RDWR)
    eventually(lambda: get(server, call).json()["status"] == "closed")
    session = get(server, call).json()
    assert session["close_reason"] == "connection_lost"
    assert session["usage"]["seconds"] >= len(call.frames) / 50 > 1
    assert session["latency"]["replies"] == 0 and session["recording"] is None
    assert lines(stored := transcript(server, call)) == TURNS
    assert stored[: len(finals(call))] == finals(call)
    assert failure(get(server, call, "/content")) == (404, "not_found")


def test_hostile_speech_and_metadata_stay_text_in_every_export(server):
    hostile, metadata = "<b>a&b</b> --> \0 \x1b[2J\n\nNOTE '\"\\", {"\0<b>": "-->\0", "n": 7}
    with calling(server, antiphon=EVENTS | {"metadata": metadata}, store=True) as call:
        say(call, "user: Mhm.", "assistant: Go on.", f"user: {hostile}")
        hang_up(call)
    assert transcript(server, call) == finals(call)
    assert finals(call)[1]["text"] == hostile.replace("\0", "\ufffd")
    assert transcript(server, call, include="acknowledgements")[0]["type"] == "acknowledgement"

    text = get(server, call, "/transcript", format="text")
    assert text.headers["content-type"] == "text/plain; charset=utf-8"
    assert [line.split("] ", 1)[1] for line in text.text.splitlines()] == [
        "assistant: Go on.",
        "user: <b>a&b</b> --> \ufffd \ufffd[2J NOTE '\"\\",
    ]
    header, *cues = get(server, call, "/transcript", format="vtt").text.strip().split("\n\n")
    assert header == "WEBVTT" and [cue.count("-->") for cue in cues] == [1, 1]
    assert cues[1].split("\n")[2].startswith("<v user>&lt;b&gt;a&amp;b&lt;/b&gt; --&gt; \ufffd")

    query = {"metadata[\0<b>]": "-->\0", "metadata[n]": "7"}
    [found] = rest(server, SESSIONS, params=query).json()["data"]
    assert (found["id"], found["antiphon"]["metadata"]) == (call.id, metadata)


def test_the_recording_has_the_caller_left_and_the_assistant_right(server):
    spoken, clip = wire.speech(5), wire.speech(5, 100)
    with calling(server, store=True) as call:
        call.assert_echoes()
        call.send(wire.fixture(b"".join(clip)))
        eventually(lambda: wire.sounding(call.frames) == spoken + clip)
        assert failure(get(server, call, "/content")) == (409, "session_active")
        hang_up(call)
    with sdk(server) as client:
        content = client.live.sessions.download_recording(call.id).content
    caller, assistant = channels(content)
    assert wire.sounding(caller) == spoken and assistant[: len(call.frames)] == call.frames

    eventually(lambda: get(server, call).json()["recording"] == "stored")
    assert get(server, call, "/content").content == content
    part = get(server, call, "/content", headers={"Range": "bytes=40-49"})
    assert (part.status_code, part.content) == (206, content[40:50])
    assert get(server, call, "/content", headers={"Range": "bytes=-3"}).content == content[-3:]
    shelved = server.bucket.objects.get(f"/calls/audio/{call.id}.wav")
    assert (shelved or (server.data_dir / f"recordings/{call.id}.wav").read_bytes()) == content
    assert not list(server.data_dir.glob(f"spool/{call.id}*"))


def test_a_recording_that_cannot_be_written_is_reported_and_the_call_goes_on(server):
    with calling(server, store=True) as call:
        path = server.data_dir / f"spool/{call.id}.wav"
        eventually(path.exists)
        # Every write to this device fails as on a full disk.
        (link := path.with_suffix(".link")).symlink_to("/dev/full")
        link.replace(path)
        eventually(lambda: errors(call))
        call.assert_echoes()
        say(call, TURNS[0])
        hang_up(call)
    assert errors(call) == ["session_storage_failed"]
    assert failure(get(server, call, "/content")) == (404, "not_found")
    assert lines(transcript(server, call)) == TURNS[:1]
    eventually(lambda: get(server, call).json()["recording"] == "failed")


def traces(server, phrase, audio):
    """Every place that holds either."""
    files = [server.log_path, *server.data_dir.rglob("*")]
    if server.url.startswith("sqlite"):
        files += server.data_dir.parent.glob(f"*/{server.url.rpartition('/')[2]}*")
    places = {str(path): path.read_bytes() for path in files if path.is_file()}
    places |= {name: repr(rows).encode() for name, rows in dump(server.database).items()}
    places |= server.bucket.objects
    return sorted(name for name, held in places.items() if phrase.encode() in held or audio in held)


@pytest.mark.parametrize("store", [False, True])
def test_a_planted_phrase_survives_nowhere(server, store):
    phrase, audio = f"zanzibar{store}", b"\x11\x22" * 480
    tool = {"name": f"hook_{store}", "description": "Books.", "parameters": {"type": "object"}}
    session = {
        "model": "echo",
        "store": store,
        "instructions": phrase,
        "input": [{"role": "user", "content": [{"type": "input_text", "text": phrase}]}],
        "delegation": responses(instructions=phrase, tools=[LOOKUP | {"description": phrase}]),
        "antiphon": EVENTS | {"metadata": {phrase: phrase}},
    }
    with Hook(Answer({"found": phrase})) as hook:
        rest(server, "/v1/tools", "POST", json=tool | {"url": hook.url}).raise_for_status()
        secret = rest(server, "/v1/live/client_secrets", "POST", json={"session": session}).json()
        with calling(server, secret["value"]) as call:
            call.send(wire.audio(audio))
            say(call, f"user: It is {phrase}", f"assistant: Yes, {phrase}")
            call.send(typed(f"hook_{store} {phrase}"))
            call.send({"type": "response.create"})
            eventually(lambda: nested(call, "response.output_text.done"))
            hang_up(call)
        assert phrase in json.dumps(hook.requests[0].arguments) and len(finals(call)) == 2

    seconds = get(server, call).json()["usage"]["seconds"]
    if store:
        eventually(lambda: get(server, call).json()["recording"] == "stored")
        held = traces(server, phrase, audio[:64])
        assert {"messages", "journal_entries", "sessions", "tool_calls"} <= set(held)
        assert any(name.endswith(f"{call.id}.wav") for name in held)
        assert rest(server, f"{SESSIONS}/{call.id}", "DELETE").json()["deleted"] is True
        assert traces(server, phrase, audio[:64]) == []
        for path in "", "/transcript", "/activity", "/content":
            assert failure(get(server, call, path)) == (404, "not_found")
    else:
        assert transcript(server, call) == get(server, call, "/activity").json()["data"] == []
        # The client secret was in SQLite's log until the next sweep.
        eventually(lambda: not traces(server, phrase, audio[:64]))
    [row] = (one for one in dump(server.database)["sessions"] if one["id"] == call.id)
    assert row["usage_s"] == seconds > 0


def test_a_clients_tool_call_is_stored_as_it_happens(server):
    with calling(server, delegation=responses(tools=[LOOKUP])) as call:
        call.send(typed("lookup 52"))
        call.send({"type": "response.create"})
        eventually(lambda: nested(call, "response.completed"))
        [running] = get(server, call, "/activity", type="tool_call").json()["data"]
        call.send(output(running["call_id"], "shipped\0"))
        hang_up(call)
    [done] = get(server, call, "/activity").json()["data"]
    assert (running["status"], running["run_by"]) == ("running", "client")
    assert json.loads(running["arguments"]) == {"about": "lookup 52"}
    assert done == running | {
        "status": "completed",
        "output": "shipped\0",
        "end_ms": done["end_ms"],
    }


def test_deleting_a_running_session_ends_it_and_spares_the_cursor(server):
    metadata = {"metadata": {"batch": "deleted"}}
    with (
        calling(server, antiphon=metadata) as first,
        calling(server, antiphon=metadata, store=True) as second,
    ):
        query = {"metadata[batch]": "deleted", "limit": 1, "status": "active"}
        page = rest(server, SESSIONS, params=query).json()
        assert (page["last_id"], page["has_more"]) == (second.id, True)
        eventually((server.data_dir / f"spool/{second.id}.wav").exists)
        assert rest(server, f"{SESSIONS}/{second.id}", "DELETE").status_code == 200
        assert second.ended() == 1000
        page = rest(server, SESSIONS, params=query | {"after": second.id}).json()
        assert (page["last_id"], page["has_more"]) == (first.id, False)
    assert not list(server.data_dir.rglob(f"{second.id}*"))
    assert failure(rest(server, f"{SESSIONS}/{second.id}", "DELETE")) == (404, "not_found")


def test_a_bad_query_names_its_parameter(server):
    with calling(server) as call:
        hang_up(call)
    for path, name, value in [
        ("", "limit", "0"),
        ("", "after", "live_none"),
        ("", "after", "\0"),
        ("", "created_after", "01/02/2027"),
        ("", "created_before", "1800000000000"),
        ("", "order", "newest"),
        ("", "metadata.customer", "7"),
        (f"/{call.id}/transcript", "format", "srt"),
        (f"/{call.id}/transcript", "fromat", "vtt"),
        (f"/{call.id}/activity", "type", "other"),
        (f"/{call.id}/activity", "after", "call_9"),
    ]:
        response = rest(server, SESSIONS + path, params={name: value})
        assert (failure(response)[0], response.json()["error"]["param"]) == (400, name)
