"""Charges, on a supplied clock."""

import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError

from antiphon.api.accounts import keys
from antiphon.api.accounts.billing import account, ledger, plans, usage
from antiphon.api.accounts.billing.periods import DAY_S, date_of
from antiphon.api.conversation.journal import Page, Spent
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.sessions import Owner, close_orphans


def test_a_call_is_checkpointed_as_it_goes_and_an_orphan_keeps_its_last_seconds(shop):
    journal = shop.journal(11)
    for number, entry in enumerate(journal.entries[:-1]):
        shop.store(Page(journal.session_id, number, [entry]))
        assert 0 <= number - shop.month()["seconds"] < 4
    close_orphans(shop.database, Owner("gateway", "media", "next"), ["media"], [ledger.keep_books])
    assert [row["seconds"] for row in shop.rows("ledger")] == [4, 4, 3]


def test_however_journals_are_cut_and_repeated_the_month_is_exact(shop):
    chance = random.Random(1)
    shop.save_plan("pro", included_minutes=1, voice_prices={"echo": {"micros_per_minute": 33_331}})
    lengths = [chance.randrange(40) for _ in range(8)]
    tokens = [Spent("backend", "gpt-x", 7 * n + 3, n, 2 * n + 1) for n in lengths]
    journals = list(map(shop.journal, lengths, tokens, strict=True))
    stored = {journal.session_id: 0 for journal in journals}
    while unfinished := [one for one in journals if stored[one.session_id] < one.end]:
        journal = chance.choice(unfinished)
        first = max(0, stored[journal.session_id] - chance.randrange(4))
        page = Page(journal.session_id, first, journal.entries[first:][: chance.randint(1, 12)])
        shop.store(page)
        stored[page.session_id] = max(stored[page.session_id], page.end)
    exact = Fraction(33_331, 60) * (sum(lengths) - 60)
    exact += sum(Fraction(5, 4) * (6 * n + 3) + Fraction(n, 8) + 10 * (2 * n + 1) for n in lengths)
    expected = {"seconds": sum(lengths), "included_seconds": 60, "amount_micros": int(exact)}
    assert expected.items() <= shop.month().items()
    for table in "ledger", "usage_days":
        assert {name: sum(row[name] for row in shop.rows(table)) for name in expected} == expected


def test_gateways_that_charge_at_once_share_the_included_minutes(shop):
    shop.save_plan("pro", included_minutes=1)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(shop.store, [shop.journal(10) for _ in range(18)]))
    assert (shop.month()["included_seconds"], shop.month()["amount_micros"]) == (60, 100_000)


def test_included_minutes_come_again_each_month_and_a_new_price_leaves_the_past(shop):
    shop.save_plan("pro", included_minutes=1)
    shop.call(120)
    shop.save_plan("pro", voice_prices={"*": {"micros_per_minute": 1}})
    shop.call(60)
    shop.clock.now_s += 30 * DAY_S
    shop.call(30)
    assert [row["amount_micros"] for row in shop.rows("ledger")] == [50_000, 1, 0]


def test_a_price_goes_by_the_closest_name_and_only_the_servers_answers_cost(shop):
    prices = {"*": 1, "antiphon-*": 2, "antiphon-native": 3}
    shop.save_plan("pro", voice_prices={k: {"micros_per_minute": v} for k, v in prices.items()})
    for model in "echo", "antiphon-composed", "antiphon-native":
        shop.call(60, model=model)
    kinds = ("backend", "gpt-x"), ("backend", "unpriced"), ("warmup", "gpt-x")
    shop.call(0, *(Spent(*one, 1_000, 0, 0) for one in (*kinds, ("own_backend", "gpt-x"))))
    assert [row["amount_micros"] for row in shop.rows("ledger")] == [1, 2, 3, 1_250, 0, 0, 0]


def test_a_project_without_a_plan_is_on_the_default_or_else_free(shop):
    account.assign_plan(shop.database, "cli", shop.id, None)
    shop.call(60)
    shop.save_plan("old", default=True)
    shop.save_plan("pro", default=True)
    shop.call(60)
    charged = [(row["plan_id"], row["amount_micros"]) for row in shop.rows("ledger")]
    assert charged == [(None, 0), ("pro", 50_000)]
    assert [plan.default for plan in plans.listed(shop.database)] == [False, True]


@pytest.mark.parametrize("statement", ["UPDATE ledger SET seconds = 0", "DELETE FROM ledger"])
def test_the_database_itself_keeps_the_ledger_append_only(shop, statement):
    shop.call(5)
    with pytest.raises(DBAPIError, match="append-only"), shop.database.begin() as db:
        db.execute(text(statement))


def test_usage_adds_up_by_day_key_and_model(shop):
    key_id = keys.add_key(shop.database, shop.project, "secret").id
    first = str(date_of(shop.clock()))
    shop.call(60, Spent("backend", "gpt-<b>\0", 8, 0, 1), key_id=key_id)
    shop.clock.now_s += DAY_S
    shop.call(30, key_id=key_id)
    shop.call(6)

    def sums(**query):
        found = usage.summarise(shop.database, {"project_id": shop.id} | query, shop.clock())
        return [(*list(row.values())[:-6], row["amount_micros"]) for row in found["data"]]

    assert sums() == [(first, 50_020), (str(date_of(shop.clock())), 30_000)]
    assert sums(group_by="key_id") == [(None, 5_000), (key_id, 75_020)]
    assert sums(group_by="model", end=first) == [("echo", 50_000), ("gpt-<b>\ufffd", 20)]
    assert sums(group_by="day,kind", model="echo", end=first) == [(first, "voice", 50_000)]
    assert sums(project_id="proj_other") == []
    with shop.database() as db:
        assert ledger.month_to_date(db, shop.id, key_id, shop.clock()) == ledger.Totals(90, 75_020)
        assert ledger.month_to_date(db, shop.id, None, shop.clock()) == ledger.Totals(96, 80_020)
        assert ledger.month_to_date(db, shop.id, None, 0) == ledger.Totals(0, 0)


def test_a_plan_keeps_to_one_currency_and_whole_coins_and_stays_while_in_use(shop):
    for field, value in ("currency", "eur"), ("monthly_fee_micros", 5_000):
        with pytest.raises(ProtocolError) as refusal:
            shop.save_plan("other", **{field: value})
        assert refusal.value.param == field
    assert shop.save_plan("pro", currency="EUR").currency == "eur"
    shop.call(60)
    with pytest.raises(ProtocolError, match="must be eur"):
        shop.save_plan("pro", currency="usd")
    with pytest.raises(ProtocolError, match="is on this plan"):
        plans.delete(shop.database, "cli", "pro")
