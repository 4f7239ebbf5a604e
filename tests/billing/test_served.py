"""Billing's routes, through a real server on each database."""

from contextlib import ExitStack
from itertools import count

import pytest

from tests.api.client import calling, eventually, failure, rest
from tests.api.delegation.bench import CREATE, responses, typed
from tests.api.tools.hook import ALLOW_LOOPBACK
from tests.backend import scripted
from tests.databases import dump, opened
from tests.fake_stripe import running_stripe
from tests.records.helpers import hang_up
from tests.server import running_server

OPERATOR_KEY, SECRET = "sk-antiphon-operator-for-billing", "whsec_billing"
PLANS = "/v1/organization/plans"
# A second costs 1,000 micros, and one of the scripted backend's answers 190.
PLAN = {
    "public": True,
    "voice_prices": {"*": {"micros_per_minute": 60_000}},
    "backend_prices": {
        "*": {"input_micros_per_million": 1_000_000, "output_micros_per_million": 10_000_000}
    },
}
BACK = {"success_url": "https://shop.test/thanks"}
_numbers = count()


@pytest.fixture(scope="module")
def server(databases, tmp_path_factory):
    with ExitStack() as stack:
        url = stack.enter_context(databases.fresh())
        stripe, backend = stack.enter_context(running_stripe()), stack.enter_context(scripted())
        env = stripe.env | backend.env | ALLOW_LOOPBACK | {"ANTIPHON_DATABASE_URL": url}
        env |= {"ANTIPHON_OPERATOR_KEY": OPERATOR_KEY, "ANTIPHON_STRIPE_WEBHOOK_SECRET": SECRET}
        folder = tmp_path_factory.mktemp("billing")
        server = stack.enter_context(running_server(folder, "--models", "echo", env=env))
        server.stripe, server.backend = stripe, backend
        server.database = stack.enter_context(opened(url))
        for name, fields in ("pro", PLAN), ("max", PLAN), ("private", {}):
            operate(server, f"{PLANS}/{name}", **fields)
        yield server


def operate(server, path, **fields):
    return rest(server, path, "POST", OPERATOR_KEY, json=fields).raise_for_status().json()


class Customer:
    def __init__(self, server):
        made = operate(server, "/v1/organization/projects", name=f"shop-{next(_numbers)}")
        self.server, self.path = server, f"/v1/organization/projects/{made['id']}"
        self.key = operate(server, f"{self.path}/api_keys")["value"]

    def get(self, path, **params):
        return rest(self.server, path, key=self.key, params=params).raise_for_status().json()

    def post(self, path, **fields):
        return rest(self.server, path, "POST", self.key, json=fields)

    def call(self):
        """Has the backend answer once. Returns the session's ID and its seconds."""
        with calling(self.server, self.key, delegation=responses()) as call:
            call.send(typed("Well?"))
            call.send(CREATE)
            eventually(lambda: "response.completed" in str(call.events))
            seconds = hang_up(call)["usage"]["seconds"]
        assert self.get(f"/v1/live/sessions/{call.id}")["status"] == "closed"
        return call.id, seconds


@pytest.fixture
def customer(server):
    return Customer(server)


def deliver(server, secret=SECRET):
    body, signature = server.stripe.signed(server.stripe.events[-1], secret)
    headers = {"Stripe-Signature": signature}
    return rest(server, "/v1/billing/stripe/webhook", "POST", "", headers, content=body)


def test_a_customer_subscribes_calls_is_charged_and_misses_a_payment(server, customer):
    stripe = server.stripe
    assert [one["id"] for one in customer.get("/v1/billing/plans")["data"]] == ["max", "pro"]
    assert failure(customer.post("/v1/billing/portal")) == (409, "billing_conflict")
    page = customer.post("/v1/billing/checkout", plan="pro", **BACK).json()["url"]
    subscription = stripe.complete_checkout(page)
    assert failure(deliver(server, "whsec_forged")) == (400, "invalid_value")
    assert customer.get("/v1/billing")["plan"] is None
    deliver(server).raise_for_status()

    session_id, seconds = customer.call()
    owed = 1_000 * seconds + 190
    entries = customer.get("/v1/usage/ledger", session_id=session_id)["data"]
    assert sum(one["amount_micros"] for one in entries) == owed
    rest(server, f"/v1/live/sessions/{session_id}", "DELETE", customer.key).raise_for_status()
    rows = {one["kind"]: one for one in customer.get("/v1/usage", group_by="kind,model")["data"]}
    assert (rows["voice"]["seconds"], rows["backend"]["model"]) == (seconds, "thinker")
    assert customer.get("/v1/billing")["month"]["amount_micros"] == owed
    assert Customer(server).get("/v1/usage/ledger", session_id=session_id)["data"] == []

    assert customer.post("/v1/billing/plan", plan="max").json()["plan"]["id"] == "max"
    for act, holds in (stripe.fail_payment, ["payment"]), (stripe.pay, []):
        act(subscription)
        deliver(server).raise_for_status()
        assert customer.get("/v1/billing")["suspended_for"] == holds
        # Paying must stay possible.
        assert subscription["customer"] in customer.post("/v1/billing/portal").json()["url"]


def test_a_projects_own_backend_gets_its_key_and_costs_nothing(server, customer):
    operate(server, f"{customer.path}/billing/plan", plan="pro")
    asked = len(server.backend.requests)
    with scripted() as own:
        shown = customer.post("/v1/backend", url=f"{own.url}/responses", key=" sk-theirs\n").json()
        assert shown == {"object": "backend", "url": own.url, "has_key": True}
        _, seconds = customer.call()
    assert [one.headers["authorization"] for one in own.requests] == ["Bearer sk-theirs"]
    assert len(server.backend.requests) == asked
    assert "sk-theirs" not in repr(dump(server.database)) + server.output()
    total = customer.get("/v1/usage")["total"]
    assert total["amount_micros"] == 1_000 * seconds and total["output_tokens"] > 0
    assert rest(server, "/v1/backend", "DELETE", customer.key).json()["url"] is None


def test_bad_input_names_its_field(server, customer):
    for path, fields, param in [
        ("/v1/backend", {"url": "https://10.0.0.1/v1"}, "url"),
        ("/v1/backend", {"url": "https://models.test/v1?key=1"}, "url"),
        ("/v1/backend", {"url": "https://models.test/v1", "key": "a\nb"}, "key"),
        ("/v1/billing/checkout", {"plan": "private"} | BACK, "plan"),
        ("/v1/billing/checkout", {"plan": "pro", "success_url": "thanks"}, "success_url"),
        ("/v1/billing/plan", {"plan": "private"}, "plan"),
        (f"{PLANS}/new", {"monthly_fee_micros": 19.99}, "monthly_fee_micros"),
        (f"{PLANS}/new", {"included_minutes": -1}, "included_minutes"),
        (f"{PLANS}/new", {"currency": "$"}, "currency"),
        (f"{PLANS}/a b", {}, "id"),
    ]:
        key = OPERATOR_KEY if path.startswith(PLANS) else customer.key
        response = rest(server, path, "POST", key, json=fields)
        assert response.is_client_error and response.json()["error"]["param"] == param, fields
    for path, query in [
        ("", "start=01/02/2027"),
        ("", "start=9999-01-01"),
        ("", "group_by=week"),
        ("", "project_id=other"),
        ("/ledger", "session_id="),
        ("/ledger", "after=x&session_id=a"),
    ]:
        response = rest(server, f"/v1/usage{path}?{query}", key=customer.key)
        assert (failure(response)[0], response.json()["error"]["param"]) == (
            400,
            query.partition("=")[0],
        )
