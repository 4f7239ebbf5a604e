"""`antiphon billing`, in this process."""

import io
import time
from argparse import ArgumentTypeError

import pytest

from antiphon.api.accounts.billing.periods import DAY_S
from antiphon.api.cli import billing


@pytest.fixture
def shop(shop):
    """Commands read the real clock."""
    shop.clock.now_s = int(time.time())
    return shop


def test_all_but_payment_works_without_stripe(run, shop, monkeypatch):
    run("billing plan lite --fee 19.90 --included-minutes 1 --voice *=0.06 --voice echo=0")
    plan = run("billing plan lite --voice echo=none --backend gpt-*=1.25/10 --json")
    assert (plan["monthly_fee_micros"], list(plan["voice_prices"])) == (19_900_000, ["*"])
    assert "gpt-*=1.25/1.25/10.00" in run("billing plans")
    run("billing assign shop lite")
    shop.call(90)
    total = run("billing usage --by project").splitlines()[-1]
    assert total.split() == ["total", "90", "60", "0", "0", "0", "0.03"]
    assert "by operator" in run("billing suspend shop") and shop.suspended
    assert not run("billing reinstate shop --json")["suspended"]
    monkeypatch.setattr("sys.stdin", io.StringIO("sk-theirs\n"))
    assert run("billing backend shop --url https://models.test/v1 --key-stdin --json")["has_key"]
    for line, cause in [
        ("billing plan lite --delete", "is on this plan"),
        ("billing assign shop heavy", "no plan 'heavy'"),
        ("billing usage --start yesterday", "must be a date"),
        ("billing backend shop --url https://10.0.0.1/v1", "ANTIPHON_WEBHOOK_ALLOW"),
        ("billing setup", "ANTIPHON_STRIPE_KEY"),
    ]:
        [error] = run(line, fails=True).splitlines()
        assert cause in error


def test_setup_checkout_and_reconcile(run, shop, stripe, monkeypatch):
    for name, value in stripe.env.items():
        monkeypatch.setenv(name, value)
    assert "billing setup" in run("billing reconcile", fails=True)
    assert run("billing setup --url https://voice.test/v1/").count("whsec_") == 2
    assert "already sends events" in run("billing setup --url https://voice.test")
    page = run("billing checkout shop pro --success-url https://shop.test").strip()
    stripe.complete_checkout(page)
    run("billing reconcile")
    shop.call(60)
    assert "settling" in run("billing reconcile")
    [meter, _] = stripe.objects["mtr"]
    [customer] = stripe.objects["cus"]
    at_s = shop.clock() - 2 * DAY_S
    stripe.usage.append({"meter": meter, "customer": customer, "value": 1, "at": at_s})
    # It exits with 1, and its table is on the standard output.
    assert run("billing reconcile", fails=True) == ""
    monkeypatch.setenv("ANTIPHON_STRIPE_KEY", "sk_test_wrong")
    error = run("billing portal shop", fails=True)
    assert "refused the key" in error and "sk_test_wrong" not in error


@pytest.mark.parametrize("text", ["echo=0,05", "echo=$1", "0.05", "echo=-1", "echo=1/2", "echo="])
def test_a_price_that_could_be_misread_is_refused(text):
    with pytest.raises(ArgumentTypeError, match="Write it as in"):
        billing._voice_price(text)
