"""The outbox and event webhooks, against real endpoints and on a supplied clock."""

import asyncio
from collections import Counter
from ipaddress import ip_network
from itertools import pairwise

import pytest
from sqlalchemy import delete

from antiphon.api.accounts import keys
from antiphon.api.accounts.events import announce, endpoints
from antiphon.api.accounts.events.poster import AT_ONCE, Poster
from antiphon.api.accounts.events.requests import CreateEndpoint
from antiphon.api.accounts.quotas.subjects import Gauge, Subject
from antiphon.api.conversation.journal import Caller, Ended, Message, Page, Started
from antiphon.api.delegation.tools.addresses import Reach
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.outbox import courier, queue
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.record_tables import MessageRow
from antiphon.api.store.sessions import Owner, store_pages
from antiphon.api.store.vault import open_vault
from antiphon.inference.link.entries import Setup
from tests.api.tools.hook import Answer, Hook
from tests.databases import dump

PHRASE = "purple <b> walrus -->"
LOOPBACK = Reach([ip_network("127.0.0.1")])


class Shop:
    def __init__(self, database):
        self.database, self.now_ms = database, queue.unix_ms() + 600_000
        self.caller = Caller(keys.ensure_project(database, "shop").id, None)
        self.endpoints = endpoints.Endpoints(database, open_vault())

    def listen(self, hook, *kinds):
        fields = CreateEndpoint(url=hook.url, event_types=list(kinds or announce.EVENT_TYPES))
        return self.endpoints.create(self.caller, fields)[0]

    def gateway(self, name="here", reach=LOOPBACK):
        made = courier.Courier(self.database, name, lambda: self.now_ms)
        poster = Poster(self.database, open_vault(), Sender(reach))
        made.register(announce.KIND, poster.send, at_once=AT_ONCE)
        return made

    def flush(self, **options):
        asyncio.run(self.gateway(**options).flush())

    def happen(self, count=1):
        kind = "antiphon.quota.threshold"
        with self.database.begin() as db:
            events = [announce.new_event(kind, str(n), 0, {}) for n in range(count)]
            announce.announce(db, self.caller.project_id, events)

    def call(self, bookkeepers=BOOKKEEPERS, **settings):
        entries = [
            Started(self.caller, Setup("echo", ""), {"model": "echo"} | settings, 1_000.0),
            Message("msg_1", "message", "user", PHRASE, 0, 900),
            Message("msg_2", "acknowledgement", "assistant", "mhm", 500, 700),
            Ended("close_requested", 1, 1_001.0),
        ]
        store_pages(self.database, Owner("g", "m", "b"), [Page("live_1", 0, entries)], bookkeepers)

    def log(self):
        return self.endpoints.deliveries(self.caller, {}, None, 100)


@pytest.fixture
def shop(database):
    return Shop(database)


@pytest.fixture
def hook():
    with Hook() as hook:
        yield hook


def test_a_calls_events_are_written_with_its_record_or_not_at_all(shop, hook):
    shop.listen(hook)
    with pytest.raises(ZeroDivisionError):
        shop.call([*BOOKKEEPERS, lambda *_: 1 / 0])
    assert shop.log() == []
    for _ in range(2):
        shop.call(antiphon={"metadata": {"note": PHRASE}})
        shop.flush()
    data = {one.event["type"]: one.event["data"] for one in hook.requests}
    assert len(hook.requests) == 4 and data.keys() == set(announce.EVENT_TYPES[:4])
    assert data["antiphon.session.ended"]["usage"] == {"seconds": 1}
    assert data["antiphon.session.started"]["metadata"] == {"note": PHRASE}
    assert data["antiphon.message.finalized"]["text"] == PHRASE
    assert "walrus" not in str(dump(shop.database)["outbox"])


def test_what_was_deleted_is_not_sent_again(shop, hook):
    shop.listen(hook, "antiphon.message.finalized")
    shop.call()
    shop.flush()
    with shop.database.begin() as db:
        db.execute(delete(MessageRow))
    shop.endpoints.redeliver(shop.caller, shop.log()[0].id)
    shop.flush()
    assert [one.event["data"]["text"] for one in hook.requests] == [PHRASE, None]


def test_a_session_that_stores_nothing_has_no_events_of_its_words(shop, hook):
    shop.listen(hook)
    shop.call(store=False)
    assert {row.payload["type"] for row in shop.log()} == set(announce.EVENT_TYPES[:2])


def test_it_backs_off_for_days_gives_up_and_can_be_sent_again(shop, hook):
    hook.answers = [Answer(status=status) for status in (500, None, 302, 404)]
    shop.listen(hook)
    shop.happen()
    times_ms = []
    while (row := shop.log()[0]).status == "pending":
        if times_ms:
            shop.now_ms = row.due_unix_ms - 1
            shop.flush()
            shop.now_ms += 1
        times_ms.append(shop.now_ms)
        shop.flush()
    waits_s = [(later - earlier) / 1000 for earlier, later in pairwise(times_ms)]
    assert waits_s == pytest.approx(courier.DELAYS_S, rel=0.11)
    assert (row.status, len(hook.requests)) == ("failed", len(times_ms))
    assert [one["http_status"] for one in row.log[:4]] == [500, None, 302, 404]
    hook.answers = [Answer(status=204)]
    shop.endpoints.redeliver(shop.caller, row.id)
    shop.flush()
    assert shop.log()[0].status == "delivered"
    assert {one.headers["webhook-id"] for one in hook.requests} == {row.id}
    shop.now_ms += queue.KEPT_MS + 1
    asyncio.run(shop.gateway().purge())
    assert shop.log() == []


def test_retry_after_and_gone_are_obeyed(shop, hook):
    hook.answers = [Answer(status=429, headers={"Retry-After": 90}), Answer(status=410)]
    shop.listen(hook)
    shop.happen()
    shop.flush()
    shop.now_ms += 90_000
    assert shop.log()[0].due_unix_ms == shop.now_ms
    shop.flush()
    assert shop.log()[0].status == "failed"


def test_a_private_address_is_not_called(shop, hook):
    shop.listen(hook)
    shop.happen()
    shop.flush(reach=Reach())
    assert not hook.requests and "ANTIPHON_WEBHOOK_ALLOW" in shop.log()[0].log[0]["error"]


def test_two_gateways_send_each_once_while_a_dead_endpoint_holds_its_own(shop, hook):
    async def deliver():
        running = [asyncio.create_task(shop.gateway(name).run()) for name in ("here", "there")]
        async with asyncio.timeout(20):
            while sum(row.status == "delivered" for row in shop.log()) < 40:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        for task in running:
            task.cancel()
        await asyncio.wait(running)

    with Hook(Answer(delay_s=60)) as dead:
        shop.listen(dead), shop.listen(hook)
        shop.happen(40)
        asyncio.run(deliver())
        assert 0 < len(dead.requests) <= 2 * AT_ONCE
    assert Counter(Counter(one.event["id"] for one in hook.requests).values()) == {1: 40}


def test_failing_lanes_leave_room_for_the_others(shop, monkeypatch):
    monkeypatch.setattr(courier, "MAX_LANES", 4)
    sent, gateway = Counter(), courier.Courier(shop.database, "here", lambda: shop.now_ms)

    def add(lane, count):
        with shop.database.begin() as db:
            for n in range(count):
                queue.enqueue(db, f"{lane} {n}", "test", lane, shop.caller.project_id, {})

    async def send(row):
        sent[row.lane] += 1
        if row.lane == "healthy":
            running.cancel()
        elif sent[row.lane] > 1:
            await asyncio.Event().wait()
        return queue.TIMED_OUT

    async def deliver():
        nonlocal running
        running = asyncio.create_task(gateway.run())
        async with asyncio.timeout(queue.SEND_TIMEOUT_S - 1):
            while list(sent.values()).count(2) < 2:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            add("healthy", 1)
            await asyncio.wait([running])

    running = None
    gateway.register("test", send)
    for n in range(6):
        add(f"dead {n}", 3)
    asyncio.run(deliver())
    assert sent["healthy"] == 1 and list(sent.values()).count(2) == 2


def test_a_backlog_is_given_up_after_a_day_unless_it_must_never_be(shop, hook):
    shop.listen(hook)
    shop.happen()
    with shop.database.begin() as db:
        queue.enqueue(db, "owed", "money", "bank", shop.caller.project_id, {})
    (gateway := shop.gateway()).register("money", None, for_ever=True)
    for wait_ms, status in (0, "pending"), (queue.MAX_OVERDUE_MS, "failed"):
        shop.now_ms += wait_ms
        asyncio.run(gateway.purge())
        assert shop.log()[0].status == status
    assert queue.due_lanes(shop.database, shop.now_ms, None) == [("money", "bank")]


def test_what_a_dead_gateway_had_claimed_goes_out_in_time_or_at_its_restart(shop, hook):
    lane = shop.listen(hook).id
    shop.happen(2)
    for gateway in "lost", "restarted":
        queue.claim(shop.database, gateway, announce.KIND, lane, 1, shop.now_ms)
    shop.flush()
    assert not hook.requests
    queue.reclaim(shop.database, "restarted", shop.now_ms)
    shop.flush()
    assert len(hook.requests) == 1
    shop.now_ms += queue.CLAIM_MS
    shop.flush()
    assert len(hook.requests) == 2


def test_a_threshold_is_announced_once_for_each_month_and_limit(shop, hook):
    shop.listen(hook)
    subject, day_s = Subject(shop.caller.project_id, {}), 86_400
    for used, most, now_s, total in [
        (479, 600, 0, 0),
        (480, 600, 0, 1),
        (599, 600, day_s, 1),
        (600, 600, day_s, 2),
        (600, 720, day_s, 3),
        (600, 720, 31 * day_s, 4),
    ]:
        gauge = Gauge(subject, "monthly_minutes", used, most, 1)
        announce.Thresholds(shop.database).announce([gauge], now_s)
        assert len(shop.log()) == total


def test_the_log_pages_and_goes_with_its_endpoint(shop, hook, monkeypatch):
    monkeypatch.setattr(endpoints, "MAX_ENDPOINTS", 1)
    endpoint = shop.listen(hook)
    with pytest.raises(ProtocolError, match="Delete one"):
        shop.listen(hook)
    shop.happen(5)
    ids = [row.id for row in shop.log()]
    assert [row.id for row in shop.endpoints.deliveries(shop.caller, {}, ids[1], 2)] == ids[2:4]
    shop.endpoints.delete(shop.caller, endpoint.id)
    assert shop.log() == []
