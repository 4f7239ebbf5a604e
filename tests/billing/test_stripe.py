"""The real `stripe` library against the fake, on a supplied clock."""

import asyncio
import random
from decimal import Decimal

import pytest

from antiphon.api.accounts.billing import account
from antiphon.api.accounts.billing.periods import DAY_S
from antiphon.api.conversation.journal import Spent
from antiphon.api.protocol.errors import ProtocolError

HOUR_S = 3_600


def verdicts(findings):
    return [(line.ledger_micros, line.stripe_micros, line.verdict) for line in findings.lines]


def test_the_invoice_is_the_fee_and_the_ledger_from_the_subscription_on(shop, till, stripe):
    shop.call(60)
    subscription = till.subscribe()
    for _ in range(3):
        shop.call(61, Spent("backend", "gpt-x", 1_000, 200, 50))
    till.send()
    # Charges that come close together share an event.
    assert sorted(one["value"] for one in stripe.usage) == [4_575, 152_500]
    assert stripe.invoice(subscription) == 2_000 + Decimal("15.7075")
    assert verdicts(till.reconcile()) == [(4_575, 4_575, "agrees"), (152_500, 152_500, "agrees")]
    # A second setup makes nothing, and no request says anything of this machine.
    made = {kind: len(found) for kind, found in stripe.objects.items()}
    assert asyncio.run(till.payments.set_up("https://voice.test/hook"))["webhook_secrets"] == []
    assert made == {kind: len(found) for kind, found in stripe.objects.items()}
    assert not any(name.startswith("X-Stripe") for sent in stripe.headers for name in sent)


def test_a_currency_without_cents_is_invoiced_in_whole_units(shop, till, stripe):
    shop.plan = shop.save_plan("pro", currency="jpy")
    subscription = till.subscribe()
    shop.call(1_200)
    till.send()
    assert stripe.invoice(subscription) == 21


def test_through_failures_and_lost_answers_every_charge_counts_once(shop, till, stripe):
    till.subscribe()
    chance = random.Random(2)
    stripe.fault = lambda path: chance.choice([None, 429, 500, "unanswered", "unanswered"])
    for _ in range(12):
        shop.call(chance.randint(1, 9))
        till.send(chance.choice([1, 30]))
    stripe.fault = lambda path: None
    till.send(400)
    assert max(row["attempts"] for row in shop.rows("outbox")) > 2
    assert stripe.counted() == sum(row["amount_micros"] for row in shop.rows("ledger")) > 0
    assert {row["status"] for row in shop.rows("outbox")} == {"delivered"}


@pytest.mark.parametrize(("fate", "counted"), [("unanswered", 50_000), (503, 0)])
def test_after_a_day_nothing_is_resent_blindly(shop, till, stripe, fate, counted):
    till.subscribe()
    shop.call(60)
    stripe.fault = lambda path: fate
    till.send()
    stripe.fault = lambda path: None
    till.send(25 * HOUR_S)
    assert stripe.counted() == counted
    till.send(2 * HOUR_S)
    till.reconcile(fix=True)
    till.send()
    assert stripe.counted() == 50_000


def test_usage_that_waited_for_days_goes_on_the_open_invoice(shop, till, stripe):
    till.subscribe()
    shop.call(60)
    till.send(40 * DAY_S)
    assert [(one["value"], one["at"]) for one in stripe.usage] == [(50_000, shop.clock())]


def test_usage_that_is_rejected_after_success_is_found_and_resent_once(shop, till, stripe, caplog):
    till.subscribe()
    shop.call(60)
    stripe.rejecting = "archived_meter"
    till.send()
    till.deliver()
    stripe.rejecting = None
    assert "archived_meter" in caplog.text and "archived_meter" in till.reconcile().complaints[0]
    assert verdicts(till.reconcile(fix=True)) == [(50_000, 0, "settling")]
    till.send(DAY_S)
    assert verdicts(till.reconcile()) == [(50_000, 0, "missing")]
    assert verdicts(till.reconcile(fix=True)) == [(50_000, 0, "resent")]
    assert verdicts(till.reconcile(fix=True)) == [(0, 0, "agrees"), (50_000, 0, "settling")]
    till.send()
    assert stripe.counted() == 50_000
    stripe.usage.append(stripe.usage[0])
    assert verdicts(till.reconcile(fix=True))[1] == (50_000, 100_000, "excess")


def test_what_a_retired_meter_counted_is_not_sent_again(shop, till, stripe):
    till.subscribe()
    shop.call(60)
    till.send()
    for meter in stripe.objects["mtr"].values():
        meter["status"] = "inactive"
    asyncio.run(till.payments.set_up(None))
    till.send(DAY_S)
    assert verdicts(till.reconcile(fix=True)) == [(50_000, 50_000, "agrees")]


def test_payment_decides_the_standing_and_the_operator_has_the_last_word(shop, till, stripe):
    subscription = till.subscribe()
    for act, suspended in (stripe.fail_payment, True), (stripe.pay, False):
        act(subscription)
        till.deliver()
        assert shop.suspended == suspended
    account.set_suspended(shop.database, "cli", shop.id, True)
    stripe.pay(subscription)
    till.deliver()
    assert shop.shown()["suspended_for"] == ["operator"]
    # This event is missed, and found by reconciling.
    stripe.cancel(subscription)
    till.reconcile()
    assert (shop.shown()["suspended_for"], shop.shown()["plan"]) == (["operator", "payment"], None)
    account.set_suspended(shop.database, "cli", shop.id, False)
    till.deliver()
    assert not shop.suspended
    assert till.subscribe()["id"] == shop.shown()["subscription"]["id"] != subscription["id"]


def test_repeated_and_reordered_events_change_nothing_twice(shop, till, stripe):
    subscription = till.subscribe()
    for act in stripe.fail_payment, stripe.pay, stripe.fail_payment:
        act(subscription)
    events = stripe.events * 2
    random.Random(3).shuffle(events)
    asked = len(stripe.headers)
    till.deliver(events)
    kinds = [row["type"] for row in shop.rows("audit_entries")]
    assert shop.suspended and len(stripe.headers) - asked == len(stripe.events)
    assert (kinds.count("billing.suspended"), kinds.count("billing.reinstated")) == (1, 0)


def test_a_slow_reading_does_not_undo_a_later_one(shop, till, stripe):
    stripe.fail_payment(subscription := till.subscribe())
    answer = stripe.answer

    def answer_late(*request):
        reply, stripe.answer = answer(*request), answer
        stripe.pay(subscription)
        till.deliver(stripe.events[-1:])
        return reply

    stripe.answer = answer_late
    till.deliver(stripe.events[:1])
    assert not shop.suspended


def test_forged_events_are_refused_and_one_that_fails_can_come_again(shop, till, stripe):
    stripe.fail_payment(till.subscribe())
    event = stripe.events[0]
    body, signature = stripe.signed(event)
    secret = next(iter(stripe.objects["ed"].values()))["webhook_endpoint"]["signing_secret"]
    for forged in [
        stripe.signed(event, "whsec_guess"),
        stripe.signed(event, ""),
        stripe.signed(event, age_s=400),
        (body + b" ", signature),
        (b"\xff", signature),
        *((body, header) for header in (None, "", "t=x,v1", "t=1,v1=é", signature.split(",")[0])),
        *(stripe.signed(junk, secret) for junk in (b"", b"[]", b'{"id": 1, "type": []}')),
    ]:
        with pytest.raises(ProtocolError) as refusal:
            asyncio.run(till.payments.receive(*forged))
        assert refusal.value.code in ("invalid_value", "invalid_json")
    stranger = event | {"id": "evt_2", "data": {"object": {"customer": "cus_\0"}}}
    till.deliver([stranger, event | {"id": "evt_3", "data": None}])
    stripe.fault = lambda path: 429
    with pytest.raises(ProtocolError, match="HTTP 429"):
        till.deliver([event])
    assert not shop.suspended
    stripe.fault = lambda path: None
    till.deliver([event])
    assert shop.suspended


def test_a_project_cannot_subscribe_twice_but_can_change_its_plan(shop, till, stripe):
    first, second = till.checkout(), till.checkout()
    with pytest.raises(AssertionError, match="expired"):
        stripe.complete_checkout(first)
    subscription = stripe.complete_checkout(second)
    # No event has told of it yet.
    with pytest.raises(ProtocolError, match="has a subscription"):
        till.checkout()
    assert "open" not in [page["status"] for page in stripe.objects["cs"].values()]
    shop.save_plan("max", monthly_fee_micros=90_000_000)
    asyncio.run(till.billing.set_plan("cli", shop.id, "max"))
    assert (shop.shown()["plan"]["id"], stripe.invoice(subscription)) == ("max", 9_000)
    with pytest.raises(ProtocolError, match="follows its Stripe subscription"):
        asyncio.run(till.billing.set_plan("cli", shop.id, None))
    assert len(stripe.objects["cus"]) == 1
