"""Admission, leases and verdicts, on a supplied clock."""

import asyncio
from datetime import UTC, datetime
from itertools import count

import pytest

from antiphon.api.accounts import audit, keys, projects
from antiphon.api.accounts.billing import ledger, standing
from antiphon.api.accounts.billing.periods import month_start
from antiphon.api.accounts.quotas import slots
from antiphon.api.accounts.quotas.review import review
from antiphon.api.accounts.quotas.warden import Warden
from antiphon.api.accounts.requests import ChangeProject, KeyFields
from antiphon.api.conversation.journal import Caller, Metered, Page, Started
from antiphon.api.fleet.control import Census
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import UsageMonth
from antiphon.api.store.sessions import Owner, store_pages
from antiphon.api.store.tables import SessionRow
from antiphon.inference.link.entries import Setup
from tests.api.rig import running
from tests.databases import dump

NEXT_MONTH_S = datetime(2031, 3, 1, tzinfo=UTC).timestamp()


class Media:
    """Stands for a follower. With no `calls`, its process does not answer."""

    def __init__(self):
        self.calls = {}

    async def census(self):
        return None if self.calls is None else Census(dict(self.calls), [])


class Shop:
    def __init__(self, database):
        self.database, self.now_s, self._ids = database, NEXT_MONTH_S - 3_600, count()
        self.project, self.media = keys.ensure_project(database, "shop"), Media()
        self.caller = self.key()
        self.warden = Warden(database, "here", [self.media], lambda: self.now_s)

    def key(self, **limits):
        fields = KeyFields(limits=limits)
        key = keys.add_key(self.database, self.project, keys.new_secret(), fields=fields)
        return Caller(self.project.id, key.id)

    def limit(self, **limits):
        projects.change(self.database, audit.CLI, "shop", ChangeProject(limits=limits))

    def admit(self, caller=None, gateway="here"):
        """The session's longest time, or the refusal's code and wait."""
        self.last = f"live_{next(self._ids)}"
        try:
            which = gateway, self.last, caller or self.caller
            return slots.admit(self.database, *which, self.now_s).longest_s
        except ProtocolError as error:
            return error.code, getattr(error, "retry_after_s", None)

    def use(self, seconds, caller=None):
        caller = caller or self.caller
        whose = {"project_id": caller.project_id, "key_id": caller.key_id}
        row = SessionRow(id=f"live_{next(self._ids)}", engine="echo", usage_s=seconds, **whose)
        with self.database.begin() as db:
            ledger.charge(db, row, [], int(self.now_s))

    def sweep(self, after_s=0):
        self.now_s += after_s
        asyncio.run(self.warden.sweep())

    def verdict(self):
        """The codes of its warning and of its error."""
        for one in review(self.database, [self.caller], self.now_s)[0]:
            return one.warning and one.warning[0], one.fault and one.fault["code"]
        return None


@pytest.fixture
def shop(database):
    return Shop(database)


ADMITTED, FULL = limits.MAX_SESSION_S, ("rate_limit_exceeded", 1)


def test_the_tighter_of_the_projects_and_the_keys_limits_holds(shop):
    shop.limit(concurrent_sessions=3, session_seconds=600)
    small = shop.key(concurrent_sessions=1, session_seconds=60)
    large = shop.key(concurrent_sessions=9, session_seconds=900)
    assert [shop.admit(small), shop.admit(small)] == [60, FULL]
    local = Caller(shop.project.id, None)
    assert [shop.admit(large), shop.admit(local), shop.admit(large)] == [600, 600, FULL]


def test_retry_after_is_just_long_enough_and_refusals_do_not_count(shop):
    shop.limit(starts_per_minute=2)
    for _ in range(2):
        assert shop.admit() == ADMITTED
        shop.now_s += 10
    assert shop.admit(gateway="there") == ("rate_limit_exceeded", 40)
    shop.sweep(39)
    slots.purge(shop.database, int(shop.now_s * 1000))
    assert shop.admit() == ("rate_limit_exceeded", 1)
    shop.now_s += 1
    assert [shop.admit(), shop.admit()] == [ADMITTED, ("rate_limit_exceeded", 10)]
    shop.sweep(200)
    slots.purge(shop.database, int(shop.now_s * 1000))
    assert dump(shop.database)["slots"] == []


def test_monthly_minutes_come_back_with_the_month_and_not_with_a_rotation(shop):
    old = shop.key(monthly_minutes=2)
    shop.use(100, old)
    new = Caller(old.project_id, keys.rotate(shop.database, audit.CLI, old.key_id, 60)[0].id)
    keys.change(shop.database, audit.CLI, old.key_id, KeyFields(expires_at=None))
    shop.use(19, new)
    assert shop.admit(new) == ADMITTED
    shop.use(1, new)
    assert [shop.admit(new), shop.admit()] == [("insufficient_quota", 3_600), ADMITTED]
    shop.now_s = NEXT_MONTH_S
    assert shop.admit(new) == ADMITTED


def test_a_lease_lasts_while_its_gateway_sees_the_call(shop):
    shop.limit(concurrent_sessions=1)
    shop.admit()
    shop.media.calls = {shop.last: shop.caller}
    for _ in range(8):
        shop.sweep(4)
        assert shop.admit(gateway="there") == FULL
    # The database was away, and only this gateway knows that it has lived through that.
    shop.now_s += 30
    assert shop.admit() == FULL
    shop.sweep()
    assert shop.admit(gateway="there") == FULL
    shop.media.calls = None
    shop.sweep(1)
    assert shop.admit() == FULL
    shop.sweep(slots.LEASE_MS / 1000)
    assert shop.admit() == ADMITTED


def test_a_slot_moves_with_its_session(shop):
    shop.limit(concurrent_sessions=1)
    shop.admit(gateway="there")
    shop.media.calls = {(moved := shop.last): shop.caller}
    shop.sweep()
    slots.settle(shop.database, "there", int(shop.now_s * 1000), release=[moved], renew=[], add={})
    assert shop.admit() == shop.admit(gateway="there") == FULL


def test_calls_that_the_database_does_not_know_spare_no_revoked_key(shop):
    keys.revoke(shop.database, audit.CLI, shop.caller.key_id)
    callers = [Caller("proj_lost", None), Caller(shop.project.id, "key_lost"), shop.caller]
    [verdict] = review(shop.database, callers, shop.now_s)[0]
    assert (verdict.caller, verdict.fault["code"]) == (shop.caller, "invalid_api_key")


def test_a_new_limit_counts_the_calls_that_are_running(shop):
    shop.admit()
    shop.media.calls = {shop.last: shop.caller}
    shop.sweep()
    shop.limit(concurrent_sessions=1)
    assert shop.admit() == FULL
    shop.media.calls = {}
    shop.sweep()
    assert shop.admit() == ADMITTED


def test_a_slot_is_kept_while_it_starts_and_given_back_if_that_fails(shop):
    shop.limit(concurrent_sessions=1, starts_per_minute=2)

    async def start():
        async with shop.warden.admission("live_a", shop.caller):
            await shop.warden.sweep()
            assert shop.admit() == FULL
            raise ProtocolError("invalid_value", "Media refused it.")

    with pytest.raises(ProtocolError, match="Media"):
        asyncio.run(start())
    assert dump(shop.database)["slots"] == []


def test_the_warning_comes_earlier_the_more_calls_there_are(shop):
    def call(number, seconds):
        entries = [Started(shop.caller, Setup("echo", ""), {}, shop.now_s), Metered(seconds)]
        store_pages(shop.database, Owner("here", "m", "b"), [Page(f"live_x{number}", 0, entries)])
        shop.media.calls[f"live_x{number}"] = shop.caller
        shop.sweep()

    shop.limit(monthly_minutes=2)
    shop.use(70)
    call(1, 0)
    assert shop.verdict() is None
    call(2, 3)
    assert shop.verdict() == ("quota_warning", None)
    # With the 3 s that the ledger has yet to hear of.
    shop.use(47)
    assert shop.verdict() == ("quota_warning", "insufficient_quota")
    shop.limit(monthly_minutes=None)
    assert shop.verdict() is None


def test_spend_suspension_and_a_lost_scope_refuse_starts_and_end_calls(shop):
    shop.use(100)
    with shop.database.begin() as db:
        db.get(UsageMonth, (shop.project.id, month_start(shop.now_s))).amount_micros = 1_000
    for most, verdict in (1_400, None), (1_200, ("quota_warning", None)):
        shop.limit(monthly_spend_micros=most)
        assert (shop.verdict(), shop.admit()) == (verdict, ADMITTED)
    shop.limit(monthly_spend_micros=1_000)
    assert shop.verdict() == ("quota_warning", code := "billing_hard_limit_reached")
    assert shop.admit() == (code, 3_600)
    with shop.database.begin() as db:
        standing.lock_account(db, shop.project.id).held_for_payment = True
    assert shop.verdict() == ("suspension_warning", code := "account_deactivated")
    assert shop.admit() == (code, None)
    keys.change(shop.database, audit.CLI, shop.caller.key_id, KeyFields(scopes=["tools:read"]))
    assert shop.verdict() == (None, code := "insufficient_permissions")
    assert shop.admit() == (code, None)


def test_a_session_is_warned_once_and_has_a_moment_before_it_is_closed():
    rig, error = running(), ProtocolError("insufficient_quota", "Used up.")

    def curtail(at_s):
        rig.session.curtail(("quota_warning", "Soon."), error, at_s)
        return [event["type"] for event in rig.take()]

    assert [curtail(0), curtail(limits.GRACE_S - 0.1)] == [["info"], []]
    # The quota was raised in time, and is used up again much later.
    assert curtail(600) == ["info"]
    assert curtail(600 + limits.GRACE_S) == ["error", "session.closed"]


def test_a_session_hears_of_its_own_end_half_a_minute_before():
    rig = running()
    rig.now_s = limits.MAX_SESSION_S - limits.WARNING_S - 0.1
    assert rig.tick() == []
    assert [event["code"] for event in rig.tick(10)] == ["session_expiring"]
