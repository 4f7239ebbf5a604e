import asyncio
import calendar
import time
from itertools import count

import pytest

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing import account, ledger, plans, standing
from antiphon.api.accounts.billing.service import Billing
from antiphon.api.conversation.journal import Caller, Ended, Metered, Page, Started
from antiphon.api.delegation.tools.addresses import Reach
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.outbox.courier import Courier
from antiphon.api.store.sessions import Owner, store_pages
from antiphon.inference.link.entries import Setup
from tests.databases import dump
from tests.fake_stripe import running_stripe

PRO = {
    "monthly_fee_micros": 20_000_000,
    "voice_prices": {"*": {"micros_per_minute": 50_000}},
    "backend_prices": {
        "gpt-*": {
            "input_micros_per_million": 1_250_000,
            "cached_micros_per_million": 125_000,
            "output_micros_per_million": 10_000_000,
        }
    },
}


class Clock:
    """It starts at noon on the tenth of next month, after the outbox's own clock."""

    def __init__(self):
        year, month, *_ = time.gmtime()
        self.now_s = calendar.timegm((year + month // 12, month % 12 + 1, 10, 12, 0, 0))

    def __call__(self):
        return self.now_s


class Shop:
    """A project on the plan "pro", whose calls' journals are stored as the follower does it."""

    def __init__(self, database, clock):
        self.database, self.clock, self._numbers = database, clock, count()
        self.project = keys.ensure_project(database, "shop")
        self.id = self.project.id
        self.plan = self.save_plan("pro", **PRO)
        account.assign_plan(database, "cli", self.id, "pro")

    def save_plan(self, plan_id, **fields):
        return plans.save(self.database, "cli", plan_id, plans.ChangePlan(**fields))

    def journal(self, seconds, *more, model="echo", key_id=None):
        started = Started(Caller(self.id, key_id), Setup(model, ""), {}, self.clock())
        ended = Ended("close_requested", seconds, self.clock())
        entries = [started, *map(Metered, range(1, seconds + 1)), *more, ended]
        return Page(f"live_{next(self._numbers)}", 0, entries)

    def store(self, *pages):
        def keep_books(db, row, entries):
            ledger.keep_books(db, row, entries, self.clock)

        store_pages(self.database, Owner("gateway", "media", "boot"), pages, [keep_books])

    def call(self, *args, **options):
        self.store(self.journal(*args, **options))

    def month(self):
        return self.shown()["month"]

    def shown(self):
        return account.describe(self.database, self.id, self.clock())

    def rows(self, table):
        return dump(self.database, table)[table]

    @property
    def suspended(self):
        with self.database() as db:
            return standing.is_suspended(db, self.id)


class Till:
    """The shop's side of Stripe, set up as the manual says."""

    def __init__(self, shop, stripe, monkeypatch):
        self.shop, self.stripe = shop, stripe
        for name, value in stripe.env.items():
            monkeypatch.setenv(name, value)
        self._start()
        secrets = asyncio.run(self.payments.set_up("https://voice.test/hook"))["webhook_secrets"]
        monkeypatch.setenv("ANTIPHON_STRIPE_WEBHOOK_SECRET", ",".join(secrets))
        self._start()

    def checkout(self, plan=None):
        urls = "https://shop.test/yes", "https://shop.test/no"
        return asyncio.run(self.payments.checkout(self.shop.id, plan or self.shop.plan, *urls))

    def subscribe(self):
        subscription = self.stripe.complete_checkout(self.checkout())
        self.deliver()
        return subscription

    def deliver(self, events=None):
        """By default, those that have not been."""
        if events is None:
            events, self.stripe.events = self.stripe.events, []
        for event in events:
            asyncio.run(self.payments.receive(*self.stripe.signed(event)))

    def send(self, after_s=10):
        self.shop.clock.now_s += after_s
        asyncio.run(self._courier.flush())

    def reconcile(self, fix=False):
        return asyncio.run(self.payments.reconcile(35, fix))

    def _start(self):
        database, clock = self.shop.database, self.shop.clock
        self.billing = Billing(database, Sender(Reach()), clock)
        self.payments = self.billing.payments
        self._courier = Courier(database, "gateway", lambda: clock() * 1000)
        self.billing.deliver_by(self._courier)


@pytest.fixture
def shop(database):
    return Shop(database, Clock())


@pytest.fixture
def stripe(shop):
    with running_stripe() as stripe:
        stripe.clock = shop.clock
        yield stripe


@pytest.fixture
def till(shop, stripe, monkeypatch):
    return Till(shop, stripe, monkeypatch)
