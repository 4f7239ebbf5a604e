"""Keys, quotas and event webhooks on two gateways that share a database."""

import asyncio
import json
import time
from collections import Counter
from contextlib import ExitStack

import openai
import pytest
from openai.types.webhooks import (
    LiveTransportConnectedWebhookEvent,
    WebhookEndpointTestResult,
    WebhookEndpointWithSecret,
)
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing.periods import month_start
from antiphon.api.accounts.events.announce import EVENT_TYPES
from antiphon.api.accounts.quotas import slots
from antiphon.api.protocol.errors import QuotaError
from antiphon.api.store.billing_tables import UsageMonth
from tests.accounts import walk
from tests.accounts.fleet import OPERATOR_KEY, PROJECTS, kill, refusal, running_fleet
from tests.api import wire
from tests.api.client import Call, calling, connected, eventually, failure, rest, sdk
from tests.api.tools.hook import Answer, Hook
from tests.api.webrtc.raw import SESSIONS, RawPeer, make_secret, transport
from tests.api.webrtc.test_secrets import browser_socket
from tests.databases import dump, opened


@pytest.fixture(scope="module")
def fleet(databases, tmp_path_factory):
    with databases.fresh() as url, running_fleet(url, tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


def assert_ends(call, code, warning=None):
    if warning:
        assert call.expect("info")["code"] == warning
    assert call.error()["code"] == code
    assert call.expect("session.closed")["reason"] == "expired"
    assert call.ended() == 1000


async def rush(gateways, key, count):
    """Starts them all at once, and holds those that got in until each has its answer."""

    async def start(server):
        url = server.base_url.replace("http", "ws", 1) + "/live/sessions"
        headers = {"Authorization": f"Bearer {key}"}
        try:
            socket = await connect(url, additional_headers=headers, proxy=None, open_timeout=60)
        except InvalidStatus as error:
            code = json.loads(error.response.body)["error"]["code"]
            return (error.response.status_code, code, error.response.headers["Retry-After"]), None
        await socket.send(json.dumps(wire.start()))
        return json.loads(await socket.recv())["type"], socket

    results = await asyncio.gather(*(start(gateways[n % 2]) for n in range(count)))
    for _, socket in results:
        if socket:
            socket.transport.abort()
    return Counter(outcome for outcome, _ in results)


def test_200_starts_at_once_against_a_limit_of_10_admit_10(fleet):
    key, _ = fleet.key(project := fleet.project(concurrent_sessions=10))
    outcomes = asyncio.run(rush(fleet.gateways, key, 200))
    assert outcomes == {"session.started": 10, (429, "rate_limit_exceeded", "1"): 190}
    eventually(lambda: fleet.do("GET", project)["used"]["concurrent_sessions"] == 0)


def test_a_keys_starts_a_minute_hold_across_gateways(fleet):
    key, _ = fleet.key(project := fleet.project(), limits={"starts_per_minute": 5})
    outcomes = asyncio.run(rush(fleet.gateways, key, 20))
    assert outcomes.pop("session.started") == 5
    assert all(status == 429 and 1 < int(wait_s) <= 60 for status, _, wait_s in outcomes)
    assert refusal(fleet.second, fleet.key(project)[0]) is None


def test_every_way_in_passes_admission_and_a_refusal_spends_no_secret(fleet):
    key, _ = fleet.key(fleet.project(concurrent_sessions=1))
    server, secret = fleet.second, make_secret(fleet.first, key)
    with calling(fleet.first, key), sdk(server, key) as client, RawPeer(server) as peer:
        with pytest.raises(openai.RateLimitError) as raised:
            client.live.create(session={"model": "echo"}, **transport())
        assert raised.value.response.headers["Retry-After"] == "1"
        assert refusal(server, key).status_code == refusal(server, secret).status_code == 429
        with browser_socket(server, secret) as socket:
            assert json.loads(socket.recv())["error"]["code"] == "rate_limit_exceeded"
        assert socket.close_code == 1013
        ticket = peer.ticket(secret)
        peer.ping()
        assert failure(peer.post(secret, ticket=ticket)) == (429, "rate_limit_exceeded")
    eventually(lambda: rest(server, SESSIONS, "POST", secret, json=transport()).is_success)
    assert refusal(fleet.first, key).status_code == 429


def test_a_slot_is_free_as_soon_as_its_call_ends_or_fails_to_start(fleet):
    key, _ = fleet.key(fleet.project(concurrent_sessions=1))
    body = {"session": {"model": "other"}} | transport()
    for _ in range(5):
        assert failure(rest(fleet.first, SESSIONS, "POST", key, json=body))[0] == 400
        with calling(fleet.first, key) as call:
            call.close()


def test_a_key_that_is_revoked_ends_all_that_it_began_on_every_gateway(fleet):
    project, server = fleet.project(), fleet.second
    (key, path), (other, _) = fleet.key(project), fleet.key(project)
    unused = make_secret(server, key)
    with ExitStack() as stack:
        own, by_secret, spared = (
            stack.enter_context(calling(server, one))
            for one in (key, make_secret(server, key), other)
        )
        waiting = stack.enter_context(connected(fleet.first, key))
        client = stack.enter_context(sdk(server, key))
        peer = client.live.create(session={"model": "echo"}, **transport()).session
        listener = Call(stack.enter_context(client.live.sideband.connect(session_id=spared.id)))
        assert fleet.do("DELETE", path)["status"] == "revoked"
        for call in own, by_secret:
            assert_ends(call, "invalid_api_key")
        assert waiting.error()["code"] == "invalid_api_key" and waiting.ended() == 1000
        assert listener.ended() == 1000 and listener.events[-1]["type"] == "error"
        assert rest(server, f"{SESSIONS}/{peer.id}", key=other).json()["close_reason"] == "expired"
        spared.assert_echoes()
    assert refusal(server, key).status_code == refusal(server, unused).status_code == 401


def test_calls_are_warned_and_then_closed(fleet):
    """All at once, since each takes its seconds."""
    spent, used_up = fleet.project(), fleet.project(monthly_minutes=1)
    with opened(fleet.url) as database, database.begin() as db:
        month = {"project_id": used_up.rpartition("/")[2], "month_start": month_start(time.time())}
        db.add(UsageMonth(**month, seconds=58, included_seconds=0, amount_micros=0, carry_parts=0))
    (short, _), (brief, brief_path) = (
        fleet.key(fleet.project(session_seconds=60), limits={"session_seconds": 2}),
        fleet.key(fleet.project()),
    )
    metered, paid = fleet.key(used_up)[0], fleet.key(spent)[0]
    with ExitStack() as stack:
        long, expiring, talkative, costly = (
            stack.enter_context(calling(fleet.second, key)) for key in (short, brief, metered, paid)
        )
        fleet.do("POST", spent, limits={"monthly_spend_micros": 0})
        fleet.do("POST", brief_path, expires_in_seconds=25)
        assert expiring.expect("info")["code"] == "api_key_expiring"
        fleet.do("POST", f"{brief_path}/rotate", overlap_s=1)
        assert_ends(expiring, "invalid_api_key")
        assert_ends(long, "session_expired", "session_expiring")
        assert_ends(talkative, "insufficient_quota", "quota_warning")
        assert_ends(costly, "billing_hard_limit_reached", "quota_warning")
    eventually(lambda: fleet.do("GET", used_up)["used"]["monthly_minutes"] == 1)
    for key, code in (metered, "insufficient_quota"), (paid, "billing_hard_limit_reached"):
        answer = refusal(fleet.first, key)
        assert (answer.status_code, json.loads(answer.body)["error"]["code"]) == (429, code)
        assert month_start(time.time() + int(answer.headers["Retry-After"]) + 1) > time.time()


def test_the_official_client_manages_endpoints_and_verifies_every_event(fleet):
    key, _ = fleet.key(project := fleet.project())
    with Hook() as hook, Hook(Answer(delay_s=60)) as dead, sdk(fleet.first, key) as client:
        hooks = client.webhooks
        silent = hooks.create(name="dead", url=dead.url, event_types=list(EVENT_TYPES))
        made = hooks.create(name="shop", url=hook.url, event_types=list(EVENT_TYPES))
        WebhookEndpointWithSecret.model_validate(made.to_dict())
        assert [one.id for one in hooks.list(limit=1)] == [silent.id, made.id]
        session = {"model": "echo", "antiphon": {"metadata": {"note": "<b>\0"}}}
        with sdk(fleet.second, key) as elsewhere:
            created = elsewhere.live.create(session=session, **transport()).session
            elsewhere.live.sessions.hangup(created.id)
        eventually(lambda: len(hook.requests) >= 4 and dead.requests)
        events = {
            one.event["type"]: hooks.unwrap(one.body, one.headers, secret=made.signing_secret)
            for one in hook.requests
        }
        assert events.keys() == {*EVENT_TYPES[:2], EVENT_TYPES[3], "live.transport.connected"}
        assert {event.data.session_id for event in events.values()} == {created.id}
        connected = events["live.transport.connected"]
        LiveTransportConnectedWebhookEvent.model_validate(connected.to_dict())
        assert connected.data.app == {"note": "<b>\0"}

        log = f"/v1/webhook_deliveries?endpoint_id={made.id}&status=delivered"
        [newest, *_] = eventually(lambda: (d := fleet.do("GET", log, key)["data"])[3:] and d)
        assert [attempt["http_status"] for attempt in newest["attempts"]] == [200]
        assert len(hook.requests) == 4
        rotated = hooks.rotate_secret(made.id, keep_old_secret_active_for_24_hours=True)
        fleet.do("POST", f"/v1/webhook_deliveries/{newest['id']}/redeliver", key)
        [again] = eventually(lambda: hook.requests[4:])
        assert again.headers["webhook-id"] == newest["id"]
        for secret in made.signing_secret, rotated.signing_secret:
            hooks.verify_signature(again.body, again.headers, secret=secret)

        for kind in hooks.event_types.list().data:
            result = hooks.test(made.id, event_type=kind)
            assert WebhookEndpointTestResult.model_validate(result.to_dict()).status_code == 200
            assert (sent := hook.requests[-1].event)["type"] == kind
            if real := events.get(kind):
                assert sent["data"].keys() == real.to_dict(warnings=False)["data"].keys()
        hooks.update(made.id, event_types=["antiphon.quota.threshold"])
        assert hooks.delete(silent.id).deleted
        hook.requests.clear()
        with calling(fleet.second, key):
            fleet.do("POST", project, limits={"monthly_minutes": 0})
            eventually(lambda: len(hook.requests) == 2)
        assert {one.event["data"]["percent"] for one in hook.requests} == {80, 100}
    with opened(fleet.url) as database:
        assert not any(one in str(dump(database)) for one in (rotated.signing_secret, key))


def test_the_official_client_administers_projects_and_keys(fleet):
    with openai.OpenAI(base_url=fleet.second.base_url, admin_api_key=OPERATOR_KEY) as client:
        organization = client.admin.organization
        project = organization.projects.create(name="Café <b>")
        assert organization.projects.update(project.id, name="Shop").name == "Shop"
        key, path = fleet.key(f"{PROJECTS}/{project.id}", name="till", scopes=["project:write"])
        assert fleet.do("GET", path)["last_used_at"] is None
        assert fleet.do("POST", "/v1/project", key, retention_days=7)["retention_days"] == 7
        raised = fleet.ask("POST", "/v1/project", key, json={"limits": {"monthly_minutes": 9}})
        assert failure(raised) == (400, "unknown_parameter")
        eventually(lambda: fleet.do("GET", path)["last_used_at"])
        [listed] = organization.projects.api_keys.list(project.id)
        assert listed.name == "till" and listed.redacted_value.endswith(key[-4:])
        assert organization.projects.archive(project.id).status == "archived"
        assert project.id not in [one.id for one in organization.projects.list(limit=3)]
        assert project.id in [one.id for one in organization.projects.list(include_archived=True)]
        assert failure(fleet.ask("GET", "/v1/project", key)) == (401, "invalid_api_key")
        trail = [
            one for one in organization.audit_logs.list(limit=7) if one.project_id == project.id
        ]
        [operator] = organization.admin_api_keys.list()
    assert [(one.type, one.actor) for one in trail[::-1]] == [
        ("project.created", operator.id),
        ("project.updated", operator.id),
        ("api_key.created", operator.id),
        ("project.updated", listed.id),
        ("project.archived", operator.id),
    ]


def test_bad_input_is_refused_and_names_its_field(fleet):
    key, path = fleet.key(project := fleet.project())
    endpoint = {"url": "https://shop.example/hook", "event_types": ["live.transport.connected"]}
    for target, body, param in [
        (PROJECTS, {}, "name"),
        (PROJECTS, {"name": "a\0b"}, "name"),
        (PROJECTS, {"name": "x" * 65}, "name"),
        (f"{PROJECTS}/default", {"name": "other"}, "name"),
        (project, {"retention_days": 0}, "retention_days"),
        (project, {"limits": []}, "limits"),
        (project, {"limits": {"minutes": 1}}, "limits.minutes"),
        (project, {"limits": {"monthly_minutes": 2**70}}, "limits.monthly_minutes"),
        (project, {"limits": {"concurrent_sessions": "10"}}, "limits.concurrent_sessions"),
        (path, {"limits": {"session_seconds": -1}}, "limits.session_seconds"),
        (path, {"scopes": []}, "scopes"),
        (path, {"scopes": [{}]}, "scopes"),
        (path, {"expires_at": 1}, "expires_at"),
        (path, {"expires_at": 4_000_000_000_000}, "expires_at"),
        (path, {"expires_at": 4_000_000_000, "expires_in_seconds": 5}, "expires_at"),
        (f"{path}/rotate", {"overlap_s": 1.5}, "overlap_s"),
        ("/v1/organization/admin_api_keys", {"scopes": ["calls"]}, "scopes"),
        ("/v1/webhook_endpoints", endpoint | {"url": "ftp://shop.example"}, "url"),
        ("/v1/webhook_endpoints", endpoint | {"url": "http://127.0.0.2/"}, "url"),
        ("/v1/webhook_endpoints", endpoint | {"event_types": ["batch.failed"]}, "event_types"),
    ]:
        answer = fleet.ask("POST", target, key if "webhook" in target else OPERATOR_KEY, json=body)
        assert (failure(answer)[0], answer.json()["error"]["param"]) == (400, param), answer.text
    assert failure(fleet.ask("POST", PROJECTS, json={"name": "default"}))[1] == "project_exists"
    for target in f"{PROJECTS}/%00", f"{project}/api_keys/{'x' * 300}", f"{project}/api_keys/{key}":
        answer = fleet.ask("GET", target)
        assert failure(answer) == (404, "not_found") and key not in answer.text
    for query in "after=%ff", "status=lost", "limit=0":
        answer = fleet.ask("GET", f"/v1/webhook_deliveries?{query}", key)
        assert answer.json()["error"]["param"] == query.partition("=")[0]


def test_every_route_with_no_key_a_weak_key_and_another_projects(fleet, monkeypatch):
    for name in "ANTIPHON_DATA_DIR", "ANTIPHON_DATABASE_URL":
        monkeypatch.setenv(name, fleet.first.env[name])
    owner, path = fleet.key(project := fleet.project())
    stranger, weak = fleet.key(fleet.project())[0], fleet.key(project, scopes=["project:read"])[0]
    secret = make_secret(fleet.first, stranger)
    with opened(fleet.url) as database, Hook() as hook, ExitStack() as stack:
        routes = set(walk.discover(database))
        hooked = {"url": hook.url, "event_types": ["antiphon.session.started"]}
        ids = {
            "webhook_endpoints": fleet.do("POST", "/v1/webhook_endpoints", owner, **hooked)["id"]
        }
        call = stack.enter_context(calling(fleet.first, owner, store=True))
        [delivery] = eventually(lambda: fleet.do("GET", "/v1/webhook_deliveries", owner)["data"])
        ids |= {
            "sessions": call.id,
            "webhook_deliveries": delivery["id"],
            "tools": (tool := hook.register(fleet.first, "book", owner))["id"],
            "tool_calls": walk.add_tool_call(database, delivery["event"]["data"], tool),
            "projects": project.rpartition("/")[2],
            "api_keys": path.rpartition("/")[2],
        }
        guarded = {route for route in routes if route[1].startswith("/v1/")} - walk.OPEN
        assert len(guarded) > 50
        # What is not under /v1 is the same for all, and holds nobody's data, but for metrics.
        assert {path for _, path in routes - guarded - walk.OPEN} - walk.PUBLIC == {"/metrics"}
        assert {walk.knock(fleet, "GET", "/metrics", key)[0] for key in (None, owner)} <= {401, 403}
        for method, route in sorted(guarded):
            target, body = walk.fill(route, ids), walk.BODIES.get(route.rpartition("/")[2])
            answers = {
                name: walk.knock(fleet, method, target, key, body)
                for name, key in [
                    ("none", None),
                    ("wrong", "sk-antiphon-wrong"),
                    ("stranger", stranger),
                    ("secret", secret),
                    ("weak", weak),
                    *([] if "/organization/" in route else [("operator", OPERATOR_KEY)]),
                ]
                if not (name == "secret" and route in walk.FOR_SECRETS)
            }
            statuses, where = {name: one[0] for name, one in answers.items()}, (method, route)
            assert statuses.pop("none") == statuses.pop("wrong") == 401, where
            if "/organization/" in route:
                assert set(statuses.values()) == {403}, where
                continue
            assert statuses.get("secret", 401) in (401, 404), where
            if route == "/v1/live/tickets":
                assert statuses["stranger"] == 401
            elif route not in ("/v1/models", "/v1/voices"):
                assert statuses["operator"] == 403, where
                assert statuses["weak"] == (200 if where in walk.FOR_PROJECT_READERS else 403), (
                    where
                )
            if target == route or "unsupported_feature" in answers["stranger"][1]:
                assert not any(one in answers["stranger"][1] for one in ids.values()), where
            else:
                assert statuses["stranger"] == 404, (where, answers["stranger"])
                if method == "GET":
                    assert walk.knock(fleet, method, target, owner)[0] != 404, where
        call.assert_echoes()


def test_a_dead_gateways_slots_come_back(fleet):
    """The module's last, since it leaves one gateway."""
    key, _ = fleet.key(fleet.project(concurrent_sessions=1))
    with opened(fleet.url) as database, calling(fleet.second, key):
        caller, now_s = keys.find_caller(database, key), time.time()
        with pytest.raises(QuotaError):
            slots.admit(database, "gateway_3", "live_1", caller, now_s)
        kill(fleet.second)
        assert slots.admit(
            database, "gateway_3", "live_1", caller, time.time() + slots.LEASE_MS / 1000
        )
