"""Calls to a real HTTP server on loopback."""

import asyncio
import gzip
import json
import socket
import time

import pytest
from openai import OpenAI
from sqlalchemy import text
from standardwebhooks import Webhook, WebhookVerificationError

from antiphon.api.accounts import keys
from antiphon.api.delegation.tools import limits
from antiphon.api.delegation.tools.interface import Outcome
from antiphon.api.delegation.tools.records import unix_ms
from antiphon.api.delegation.tools.webhooks import record_id
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import StoreError
from antiphon.api.store.vault import KEY_FILE, open_vault
from tests.api.tools.hook import Answer, Hook

DAY = {
    "type": "object",
    "properties": {"day": {"type": "string", "format": "date"}, "seats": {"type": "integer"}},
    "required": ["day"],
    "additionalProperties": False,
}
HANG = Answer(delay_s=30)
ACCEPTED = Answer(b"", 202)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def finish(shop, task):
    return shop.run(asyncio.wait_for(task, 20))


def test_a_call_is_signed_answered_and_recorded(shop):
    with Hook(Answer(b'{"total": 19.90, "name": "Zo\xc3\xab"}')) as hook:
        shop.register(hook.url + "?shop=1", parameters=DAY)
        assert shop.call({"day": "2030-01-31"}) == Outcome('{"total": 19.90, "name": "Zoë"}')
    (request,), record = hook.requests, shop.record()
    event = Webhook(shop.secret).verify(request.body, request.headers)
    assert event["data"] == {
        "tool_id": shop.tool.id,
        "name": "book",
        "arguments": {"day": "2030-01-31"},
        "session_id": "live_1",
        "delegation_id": "d_1",
        "metadata": {"user": "7"},
    }
    unwrapped = OpenAI(api_key="unused").webhooks.unwrap(
        request.body, request.headers, secret=shop.secret
    )
    assert unwrapped.id == request.headers["webhook-id"] == record.id
    assert request.path == "/tool?shop=1"
    assert (record.status, record.attempts, record.http_status) == ("completed", 1, 200)
    assert "2030-01-31" in record.arguments and "19.90" in record.output


def test_the_model_cannot_alter_the_session_or_its_metadata(shop):
    with Hook() as hook:
        shop.register(hook.url)
        shop.call({"session_id": "live_2", "metadata": {"user": "admin"}})
        smuggled = shop.call('{}, "metadata": {"user": "admin"}')
    (request,) = hook.requests
    data = request.event["data"]
    assert (data["session_id"], data["metadata"]) == ("live_1", {"user": "7"})
    assert smuggled.fault == "invalid_arguments"


def test_both_secrets_sign_during_the_overlap_and_only_then(shop):
    def verifies(secret):
        try:
            return bool(Webhook(secret).verify(hook.requests[-1].body, hook.requests[-1].headers))
        except WebhookVerificationError:
            return False

    with Hook() as hook:
        shop.register(hook.url)
        registry, first = shop.webhooks.registry, shop.secret
        row, second = registry.rotate(shop.project_id, shop.tool.id, 60)
        shop.call()
        assert verifies(first) and verifies(second)
        assert registry.secrets(row, time.time() + 61) == [second]
        _, third = registry.rotate(shop.project_id, shop.tool.id, 0)
        shop.call()
        assert [verifies(one) for one in (first, second, third)] == [False, False, True]


@pytest.mark.parametrize(
    ("answer", "fault"),
    [
        (Answer({"trace": "private"}, 500), "http_error"),
        (Answer(b"private", 404), "http_error"),
        (Answer(b"<html>private</html>"), "invalid_reply"),
        (Answer(b""), "invalid_reply"),
        (Answer(b'"\xff"'), "invalid_reply"),
        (Answer(b"NaN"), "invalid_reply"),
        (Answer(b"[" * 60_000), "invalid_reply"),
        (
            Answer(gzip.compress(b"0" * 10**7), headers={"Content-Encoding": "gzip"}),
            "invalid_reply",
        ),
        (Answer("x" * 10**7), "reply_too_large"),
        (Answer(b"{", headers={"Content-Length": 99}), "connection_failed"),
        (Answer(status=None), "connection_failed"),
        (Answer(status=307, headers={"Location": "/elsewhere"}), "http_error"),
        (HANG, "timeout"),
    ],
    ids=range(13),
)
def test_a_bad_reply_is_a_tool_error_and_the_call_is_not_repeated(shop, answer, fault):
    with Hook(Answer(), answer, Answer()) as hook:
        shop.register(hook.url, "warm")
        shop.call(name="warm")
        shop.register(hook.url, timeout_ms=1_000 if answer is HANG else 20_000)
        outcome = shop.call()
        assert outcome.fault == json.loads(outcome.output)["error"]["code"] == fault
        assert "private" not in outcome.output and "127.0.0.1" not in outcome.output
        assert (shop.record().status, shop.record().fault) == ("failed", fault)
        assert len(hook.requests) == 2 and not shop.call().failed


def test_a_refusal_keeps_its_reason_and_no_content_is_a_success(shop):
    with Hook(Answer({"reason": "fully booked"}, 409), Answer(b"", 204)) as hook:
        shop.register(hook.url, idempotent=True)
        assert json.loads(shop.call().output)["error"]["details"] == {"reason": "fully booked"}
        assert shop.call("") == Outcome('{"status":"done"}')


def test_a_closed_port_is_reported_as_not_called(shop):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        shop.register(f"http://127.0.0.1:{unheard.getsockname()[1]}")
        outcome = shop.call()
    assert outcome.fault == "connection_failed" and "not called" in outcome.output


@pytest.mark.parametrize("safe", ["idempotent", "read_only"])
def test_a_safe_tool_is_retried_under_one_id_and_at_most_twice(shop, safe):
    with Hook(Answer(status=503), Answer(status=None), Answer(7), Answer(status=500)) as hook:
        shop.register(hook.url, **{safe: True})
        assert shop.call() == Outcome("7") and shop.record().attempts == 3
        assert len({(one.headers["webhook-id"], one.body) for one in hook.requests}) == 1
        assert all(Webhook(shop.secret).verify(one.body, one.headers) for one in hook.requests)
        assert shop.call().fault == "http_error" and len(hook.requests) == 6


def test_no_retry_comes_before_the_tool_asks_or_after_the_deadline(shop):
    with Hook(Answer(status=429, headers={"Retry-After": 60})) as hook:
        shop.register(hook.url, idempotent=True)
        assert shop.call().fault == "http_error" and len(hook.requests) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{}", "day"),
        ('{"day": "Thursday"}', "date"),
        ('{"day": "2030-01-31", "seats": "two"}', "seats"),
        ('{"day": "2030-01-31", "free": true}', "free"),
        ('{"day": "2030-01-31"', "not a JSON object"),
        ('["2030-01-31"]', "not a JSON object"),
        ('{"day": "\ud800\0"}', "not a JSON object"),
        (json.dumps({"day": "x" * 70_000}), "bytes"),
    ],
    ids=range(8),
)
def test_arguments_that_break_the_schema_never_reach_the_tool(shop, arguments, cause):
    with Hook() as hook:
        shop.register(hook.url, parameters=DAY)
        outcome = shop.call(arguments)
    assert outcome.fault == shop.record().fault == "invalid_arguments"
    assert cause in outcome.output and not hook.requests


def test_a_schema_that_would_take_years_ends_one_call_and_no_more(shop):
    steps = {f"s{n}": {"allOf": [{"$ref": f"#/$defs/s{n + 1}"}] * 2} for n in range(60)}
    steps["s60"] = {"required": ["day"]}
    with Hook() as hook:
        shop.register(hook.url, "slow", parameters={"$defs": steps, "$ref": "#/$defs/s0"})
        shop.register(hook.url, parameters=DAY)
        assert "too costly" in shop.call(name="slow").output and not hook.requests
        assert not shop.call({"day": "2030-01-31"}).failed


def test_one_project_cannot_call_anothers_tool(shop):
    other = keys.ensure_project(shop.database, "other").id
    with Hook() as hook:
        shop.register(hook.url)
        assert shop.call(project_id=other).fault == "unknown_tool" and not hook.requests
    assert shop.run(shop.webhooks.registered(other)) == []
    assert [tool.name for tool in shop.run(shop.webhooks.registered(shop.project_id))] == ["book"]


def test_the_same_call_runs_once_but_a_reused_call_id_is_another_call(shop):
    async def twice(call):
        return await asyncio.gather(shop.webhooks.call(call), shop.webhooks.call(call))

    with Hook(Answer(1), Answer(2)) as hook:
        shop.register(hook.url)
        assert shop.run(twice(shop.prepare(call_id="call_0"))) == [Outcome("1")] * 2
        shop.restart()
        assert shop.again() == Outcome("1")
        assert shop.call({"day": 2}, call_id="call_0") == Outcome("2")
    assert len(hook.requests) == 2


def test_a_call_that_nobody_waits_for_still_ends_and_is_recorded(shop):
    with Hook(HANG) as hook:
        shop.register(hook.url)
        shop.start(shop.prepare(), lambda: hook.requests).cancel()
        hook.release.set()
        assert not shop.again().failed and len(hook.requests) == 1
    assert shop.record().status == "completed"


@pytest.mark.parametrize(
    ("idempotent", "fault", "sent"), [(False, "interrupted", 1), (True, None, 2)]
)
def test_after_a_crash_only_a_safe_call_is_sent_again(shop, idempotent, fault, sent):
    with Hook(HANG, Answer()) as hook:
        shop.register(hook.url, idempotent=idempotent)
        shop.start(shop.prepare(), lambda: hook.requests)
        shop.crash()
        assert shop.again().fault == fault
    assert [one.headers["webhook-id"] for one in hook.requests] == [shop.record().id] * sent


def test_a_full_project_is_refused_and_others_are_not(shop, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPEN_CALLS_PER_PROJECT", 1)
    other = keys.ensure_project(shop.database, "other").id
    with Hook(HANG) as hook:
        shop.register(hook.url)
        task = shop.start(shop.prepare(), lambda: hook.requests)
        assert shop.call().fault == "unavailable"
        assert shop.call(project_id=other).fault == "unknown_tool"
    assert not finish(shop, task).failed


@pytest.mark.parametrize("case", ["plain", "overtaking", "other gateway", "restart", "not kept"])
def test_a_slow_tool_posts_its_result_later(shop, case):
    with Hook(Answer(b"", 202, delay_s=30) if case == "overtaking" else ACCEPTED) as hook:
        shop.register(hook.url)
        call = shop.prepare(store=False if case == "not kept" else None)
        status = "running" if case == "overtaking" else "accepted"
        task = shop.start(call, lambda: hook.requests and shop.record().status == status)
        if case == "restart":
            shop.crash()
            task = shop.start(call, lambda: shop.webhooks._posted)
        if case == "other gateway":
            shop.restart()
        for _ in range(2):
            shop.run(shop.webhooks.post_result(shop.project_id, record_id(call), Outcome("7")))
    assert finish(shop, task) == Outcome("7") and len(hook.requests) == 1
    assert (shop.record().attempts, shop.record().http_status) == (1, 202)
    with pytest.raises(ProtocolError, match="already completed"):
        shop.run(shop.webhooks.post_result(shop.project_id, record_id(call), Outcome("8")))


def test_a_result_that_never_comes_is_a_timeout_and_a_late_one_is_refused(shop):
    with Hook(ACCEPTED) as hook:
        shop.register(hook.url, result_timeout_ms=100)
        assert shop.call().fault == "timeout"
    with pytest.raises(ProtocolError, match="timeout"):
        shop.run(shop.webhooks.post_result(shop.project_id, shop.record().id, Outcome("7")))


def test_the_sweep_closes_abandoned_calls_and_deletes_old_ones(shop):
    with Hook(HANG) as hook:
        shop.register(hook.url)
        shop.start(shop.prepare(), lambda: hook.requests)
        shop.crash()
    for days, fault in (0, None), (1, "interrupted"), (29, "interrupted"):
        shop.webhooks.records.sweep(unix_ms() + days * 86_400_000)
        assert shop.record().fault == fault
    shop.webhooks.records.sweep(unix_ms() + 31 * 86_400_000)
    assert shop.record() is None


def test_with_store_false_nothing_that_was_said_is_kept(shop, tmp_path):
    with Hook(Answer("private answer")) as hook:
        shop.register(hook.url)
        assert "private answer" in shop.call({"note": "private request"}, store=False).output
        assert b"private" not in on_disk(tmp_path)
        shop.webhooks.records.sweep(unix_ms() + 61_000)
        assert (shop.record().status, shop.record().output) == ("completed", None)
        assert shop.again().failed and len(hook.requests) == 1


def test_secrets_are_encrypted_and_the_key_can_be_replaced(shop, tmp_path, monkeypatch):
    def works_with(keys):
        monkeypatch.setenv("ANTIPHON_ENCRYPTION_KEY", keys)
        shop.restart()
        return not shop.call().failed

    with Hook() as hook:
        shop.register(hook.url)
        assert shop.secret.removeprefix("whsec_").encode() not in on_disk(tmp_path)
        assert (tmp_path / KEY_FILE).stat().st_mode & 0o077 == 0
        assert works_with("a" * 32)
        shop.webhooks.registry.rotate(shop.project_id, shop.tool.id, 0)
        assert works_with(f"{'b' * 32},{'a' * 32}") and not works_with("b" * 32)
        shop.webhooks.registry.rotate(shop.project_id, shop.tool.id, 60)
        assert works_with("b" * 32) and len(hook.requests) == 3
    monkeypatch.setenv("ANTIPHON_ENCRYPTION_KEY", "short")
    with pytest.raises(StoreError, match="ANTIPHON_ENCRYPTION_KEY"):
        open_vault()


def test_a_call_that_cannot_be_recorded_is_not_made(shop):
    with Hook() as hook:
        shop.register(hook.url)
        with shop.database.begin() as db:
            db.execute(text("DROP TABLE tool_calls"))
        assert shop.call().fault == "unavailable" and not hook.requests
