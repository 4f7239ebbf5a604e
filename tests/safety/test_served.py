"""Moderation, blocks and erasure on a real server."""

import json

import pytest
from sqlalchemy import MetaData

from antiphon.api.records.erasure import delete_identified
from antiphon.api.store.database import migrate
from tests.accounts.fleet import OPERATOR_KEY, PROJECTS
from tests.api.client import calling, eventually, failure, rest
from tests.api.test_migrations import OLD_ROWS
from tests.api.tools.hook import Answer, Hook
from tests.api.webrtc.raw import transport
from tests.databases import dump, opened
from tests.long_calls.resume_calls import resumable
from tests.records.helpers import SESSIONS, TALKER, errors, get, hang_up, say
from tests.safety.endpoint import moderate
from tests.server import running_server

BLOCKS = f"{PROJECTS}/default/safety_blocks"
ACTIONS = {"illicit": "close", "harassment/threatening": "block"}


@pytest.fixture(scope="module")
def server(databases, tmp_path_factory):
    with databases.fresh() as url, Hook(moderate) as endpoint, opened(url) as database:
        env = TALKER | {
            "ANTIPHON_DATABASE_URL": url,
            "ANTIPHON_OPERATOR_KEY": OPERATOR_KEY,
            "ANTIPHON_MODERATION_URL": f"http://127.0.0.1:{endpoint.port}/v1/",
            "ANTIPHON_MODERATION_KEY": "secret",
            "ANTIPHON_MODERATION_ACTIONS": json.dumps(ACTIONS),
        }
        folder = tmp_path_factory.mktemp("safety")
        with running_server(folder, "--models", "echo", env=env) as server:
            server.endpoint, server.database = endpoint, database
            yield server
            assert "Traceback" not in server.output()


def operate(server, path, method="GET", **body):
    return rest(server, path, method, OPERATOR_KEY, json=body or None).raise_for_status()


def end_of(call):
    assert call.ended() == 1000
    return call.events[-1]["reason"], errors(call)


def test_a_verdict_cuts_or_closes_and_is_recorded(server):
    with calling(server) as call:
        say(call, "user: Hello there.", "assistant: A brawl!")
        eventually(lambda: errors(call))
        call.assert_echoes()
        say(call, "user: A fraud.")
        assert end_of(call) == ("content", 2 * ["content_flagged"])
    request = server.endpoint.requests[0]
    assert (request.path, request.headers["authorization"]) == ("/v1/moderations", "Bearer secret")
    noted = get(server, call, "/activity", type="moderation").json()["data"]
    assert [(one["role"], one["action"], one["categories"]) for one in noted] == [
        ("assistant", "cut", ["violence"]),
        ("user", "close", ["illicit"]),
    ]


def test_a_block_ends_all_of_a_users_calls_until_the_operator_lifts_it(server):
    who = {"safety_identifier": "user 7", "store": False}
    with calling(server, **who) as other, calling(server, safety_identifier="user 8") as bystander:
        with calling(server, **who) as call:
            say(call, "user: A menace.")
            assert end_of(call)[0] == "content"
        assert end_of(other) == ("content", ["safety_identifier_blocked"])
        bystander.assert_echoes()
    with calling(server, **who) as again:
        assert end_of(again) == ("content", ["safety_identifier_blocked"])
    session = {"session": {"model": "echo"} | who}
    for path, body in (SESSIONS, session | transport()), ("/v1/live/client_secrets", session):
        assert failure(rest(server, path, "POST", json=body)) == (403, "safety_identifier_blocked")

    assert failure(rest(server, BLOCKS))[0] in (401, 403)
    [block] = operate(server, f"{BLOCKS}?safety_identifier=user+7").json()["data"]
    assert (block["session_id"], block["categories"]) == (call.id, ["harassment/threatening"])
    assert operate(server, BLOCKS, "POST", safety_identifier="user 7").json() == block
    operate(server, f"{BLOCKS}/{block['id']}", "DELETE")
    assert rest(server, "/v1/live/client_secrets", "POST", json=session).status_code == 201
    logged = operate(server, f"/v1/organization/audit_logs?target_id={block['id']}").json()
    assert [one["type"] for one in logged["data"]] == [
        "safety_block.deleted",
        "safety_block.created",
    ]


def test_nobody_is_blocked_for_the_assistants_words(server):
    with calling(server, safety_identifier="user 9") as call:
        say(call, "assistant: A menace.")
        assert end_of(call) == ("content", ["content_flagged"])
    assert operate(server, f"{BLOCKS}?safety_identifier=user+9").json()["data"] == []


@pytest.mark.parametrize("fault", [Answer(status=500), Answer({"results": []}), Answer(b"<html>")])
def test_a_broken_endpoint_is_counted_and_its_words_are_checked_later(server, fault):
    def failures():
        lines = operate(server, "/metrics").text.splitlines()
        return next(
            one
            for one in lines
            if one.startswith('antiphon_moderation_checks_total{outcome="failed')
        )

    before, server.endpoint.answers = failures(), [fault]
    with calling(server) as call:
        say(call, "user: A fraud.")
        eventually(lambda: failures() != before)
        call.assert_echoes()
        server.endpoint.answers = [moderate]
        assert end_of(call) == ("content", ["content_flagged"])


def test_one_request_erases_all_of_a_users_sessions_and_no_others(server):
    who = {"safety_identifier": "otter/1729 é", "store": True, "instructions": "Purple otters."}
    with calling(server, **who) as over:
        say(over, "user: I like purple otters.")
        hang_up(over)
    with calling(server, safety_identifier="another", store=True) as kept:
        hang_up(kept)
    eventually(lambda: get(server, over, "/content").status_code == 200)
    rest(server, "/v1/live/client_secrets", "POST", json={"session": {"model": "echo"} | who})
    with resumable(server, **who) as running:
        say(running, "user: More purple otters.")
        reply = rest(server, "/v1/safety_identifiers/otter%2F1729%20%C3%A9", "DELETE")
        assert reply.json()["deleted_sessions"] == 2 and running.ended() == 1000
    assert "otter" not in str(dump(server.database)).lower()
    assert [get(server, one).status_code for one in (over, running, kept)] == [404, 404, 200]
    eventually(
        lambda: (
            not [*server.data_dir.rglob(f"{over.id}*"), *server.data_dir.rglob(f"{running.id}*")]
        )
    )


def test_a_call_that_another_gateway_erased_is_ended(server):
    with calling(server, safety_identifier="elsewhere") as call:
        project_id = rest(server, "/v1/project").json()["id"]
        eventually(lambda: delete_identified(server.database, project_id, "elsewhere", 1))
        assert end_of(call) == ("close_requested", [])


def test_a_projects_notice_is_asked_of_the_voice_and_logged(server):
    def set_notice(text):
        return rest(server, "/v1/project", "POST", json={"opening_notice": text})

    assert failure(set_notice("a" * 501)) == (400, "invalid_value")
    assert set_notice(" This is\r\nan AI. ").json()["opening_notice"] == "This is an AI."
    with calling(server) as call:
        [noted] = eventually(lambda: get(server, call, "/activity", type="notice").json()["data"])
    # `echo` has no voice.
    assert (noted["text"], noted["status"]) == ("This is an AI.", "dropped")
    assert get(server, call).json()["notice_played_at"] is None
    assert set_notice(None).json()["opening_notice"] is None


def test_sessions_of_an_earlier_version_are_erased_too(databases):
    with databases.fresh(migrated=False) as url, opened(url) as database:
        migrate(engine := database.kw["bind"], "0002")
        (schema := MetaData()).reflect(engine)
        with database.begin() as db:
            for name in "projects", "api_keys", "sessions":
                db.execute(schema.tables[name].insert(), OLD_ROWS[name][0])
            settings = {"model": "echo", "safety_identifier": "é"}
            db.execute(schema.tables["sessions"].update().values(settings=settings))
        migrate(engine)
        assert len(delete_identified(database, "proj_1", "é", 0)) == 1
