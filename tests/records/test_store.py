"""Keeping, finding and erasing records, in this process and on both databases."""

import asyncio
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import insert, update
from starlette.requests import Request

from antiphon.api.accounts import keys
from antiphon.api.conversation import journal
from antiphon.api.conversation.tape import Take
from antiphon.api.http.records import Records
from antiphon.api.http.searches import read_search
from antiphon.api.records import erasure, queries
from antiphon.api.records.erasure import DAY_S
from antiphon.api.records.keeping import keep_records
from antiphon.api.records.recordings import Recordings
from antiphon.api.records.shelves import Folder, open_shelf
from antiphon.api.records.spool import Spool
from antiphon.api.store.database import StoreError
from antiphon.api.store.record_tables import MessageRow
from antiphon.api.store.sessions import Owner, close_orphans, find_session, store_pages
from antiphon.api.store.tables import Project
from antiphon.inference.link.entries import Replay, Setup, Word
from tests.api import wire
from tests.databases import dump
from tests.records import bucket
from tests.records.helpers import channels

OWNER = Owner("gateway_1", "media-0", "boot_1")
NOON_S = 1_800_014_400
TALK = [
    Word("user", "Hello", 0, 300),
    Replay(b"tokens"),
    journal.Message("msg_1", "message", "user", "Hello", 0, 300),
    journal.Activity("delegation_1", "delegation", {"status": "running", "text": "Hello"}),
    journal.Activity("delegation_1", "delegation", {"status": "completed"}),
    journal.Latency({"replies": 0}),
]


class Shop:
    def __init__(self, database, folder, name="shop"):
        self.database, self.id = database, keys.ensure_project(database, name).id
        self.spool, self.shelf = Spool(folder / "spool"), Folder(folder / "recordings")

    @property
    def recordings(self):
        return Recordings(self.database, OWNER.gateway_id, {}, self.spool, self.shelf)

    def set(self, **settings):
        with self.database.begin() as db:
            db.execute(update(Project).filter_by(id=self.id).values(settings))

    def entries(self, name, unix_s=NOON_S, **settings):
        about = (
            journal.Caller(self.id, None),
            Setup("echo", ""),
            {"id": name, "model": "echo"} | settings,
        )
        return [journal.Started(*about, unix_s), *TALK, journal.Ended("expired", 9, unix_s + 9)]

    def store(self, name, first, entries):
        store_pages(self.database, OWNER, [journal.Page(name, first, entries)], [keep_records])

    def call(self, name, *args, **settings):
        self.store(name, 0, self.entries(name, *args, **settings))

    def row(self, name):
        return find_session(self.database, name)

    def list(self, query=""):
        search, limit, after = read_search(request(query))
        return [
            row.id for row in queries.list_sessions(self.database, self.id, search, after, limit)
        ]

    async def fetch(self, route, name, query=""):
        """The body's size, and the most memory that sending it took."""

        async def key(*_):
            return journal.Caller(self.id, None)

        async def session(*_):
            return self.row(name)

        gateway = SimpleNamespace(
            database=self.database, recordings=self.recordings, session=session
        )
        serve = getattr(Records(gateway, SimpleNamespace(key=key), resumes=None), route)
        tracemalloc.start()
        try:
            response = await serve(request(query, id=name))
            sizes = [len(piece) async for piece in response.body_iterator]
            return sum(sizes), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


def request(query, **path):
    scope = {"type": "http", "method": "GET", "headers": [], "path_params": path}
    return Request(scope | {"query_string": query.encode()})


@pytest.fixture
def shop(database, tmp_path):
    return Shop(database, tmp_path)


def counts(database):
    tables = dump(database)
    return [len(tables[name]) for name in ("messages", "activities", "journal_entries")]


@pytest.mark.parametrize(
    ("settings", "keep_transcripts", "rows", "has_text"),
    [
        ({}, True, [1, 1, 0], True),
        ({}, False, [0, 1, 0], False),
        ({"store": True}, False, [1, 1, 3], True),
        ({"store": False}, True, [0, 0, 0], False),
    ],
)
def test_store_and_the_project_decide_what_is_kept(
    shop, settings, keep_transcripts, rows, has_text
):
    shop.set(keep_transcripts=keep_transcripts)
    entries = shop.entries("live_1", **settings)
    # As after crashes: pages come again, and overlap.
    for first, end in (0, 4), (0, 5), (4, 6), (0, 8), (6, 8):
        shop.store("live_1", first, entries[first:end])
    assert counts(shop.database) == rows and shop.row("live_1").usage_s == 9
    assert ("Hello" in repr(dump(shop.database))) == has_text


def test_a_session_that_is_deleted_in_mid_call_keeps_only_its_usage(shop):
    entries = shop.entries("live_1", store=True)
    shop.store("live_1", 0, entries[:2])
    erasure.delete_session(shop.database, "live_1", NOON_S)
    shop.store("live_1", 2, entries[2:])
    assert counts(shop.database) == [0, 0, 0] and shop.row("live_1").usage_s == 9


def test_a_stored_session_whose_media_process_died_gets_its_ending(shop):
    shop.store("live_1", 0, shop.entries("live_1", store=True)[:2])
    close_orphans(shop.database, replace(OWNER, boot_id="boot_2"), ["media-0"], [keep_records])
    kinds = [row["kind"] for row in dump(shop.database)["journal_entries"]]
    assert kinds == ["Started", "Word", "Ended"]
    assert shop.row("live_1").close_reason == "connection_lost"


def test_lists_are_paged_and_filtered(shop, database, tmp_path):
    for number, name in enumerate("edcba"):
        metadata = {"odd": number % 2 == 1, "half": f"{number // 3}"}
        shop.call(name, NOON_S + number / 2, antiphon={"metadata": metadata})
    Shop(database, tmp_path, "other").call("z", antiphon={"metadata": {"odd": True}})
    for query, expected in {
        "": "abcde",
        "limit=2&after=b": "cd",
        "order=asc&after=d": "cba",
        f"created_after={NOON_S + 1}": "abc",
        "created_before=2027-01-15T12:00:01Z": "de",
        "created_before=2027-01-15 13:00:01+01:00": "de",
        "created_after=2027-01-15&created_before=20270116": "abcde",
        "metadata[odd]=true": "bd",
        "metadata[odd]=false&metadata[half]=0&after=b": "ce",
        "metadata[odd]=": "",
        "status=active": "",
    }.items():
        assert shop.list(query) == list(expected), query


def test_retention_follows_each_project_and_takes_the_recording(shop, database, tmp_path):
    other = Shop(database, tmp_path, "other")
    other.call("theirs", NOON_S - 8 * DAY_S)
    for name, age_days in ("old", 8), ("new", 6):
        shop.call(name, NOON_S - age_days * DAY_S, store=True)
        shop.spool.write([Take(name, 0, [b""], [b""])])
    assert asyncio.run(shop.recordings.settle_all()) == 2
    assert erasure.delete_expired(database, NOON_S) == 0
    shop.set(retention_days=7)
    assert erasure.delete_expired(database, NOON_S) == 1
    assert asyncio.run(shop.recordings.settle_all()) == 1
    assert (shop.list(), other.list(), counts(database)) == (["new"], ["theirs"], [2, 2, 3])
    assert [path.name for path in tmp_path.rglob("*.wav")] == ["new.wav"]
    assert shop.row("old").usage_s == 9


def test_the_spool_takes_repeats_and_refuses_a_hole(tmp_path):
    spool, frames = Spool(tmp_path), wire.speech(4)
    takes = [
        Take("a", first, frames[first:end], [b""] * 2) for first, end in ((0, 2), (2, 4), (1, 3))
    ]
    assert spool.write(takes) == []
    assert channels(spool.path("a").read_bytes())[0] == frames
    assert spool.write([Take("a", 5, [b""], [b""])]) == ["a"] and not spool.path("a").exists()


def test_an_export_takes_the_same_memory_however_long_it_is(shop):
    results = {}
    for name, count in ("short", 400), ("long", 2_400):
        shop.call(name)
        row = {
            "session_id": name,
            "id": "msg",
            "kind": "message",
            "role": "user",
            "text": "a" * 2_000,
        }
        row |= {"start_ms": 0, "end_ms": 1, "interrupted": False}
        with shop.database.begin() as db:
            db.execute(insert(MessageRow), [row | {"position": 10 + n} for n in range(count)])
        results[name] = asyncio.run(shop.fetch("transcript", name, "format=vtt"))
    (_, short_peak), (size, long_peak) = results.values()
    assert size > 2_400 * 2_000 and long_peak < 1.5 * short_peak < size


@pytest.fixture(params=["folder", "fake", pytest.param("real", marks=pytest.mark.soak)])
def shelf(request, tmp_path, monkeypatch):
    def opened(env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return open_shelf()

    if request.param == "folder":
        yield opened({"ANTIPHON_RECORDINGS": str(tmp_path / "my recordings")})
    elif request.param == "fake":
        with bucket.fake_bucket() as fake:
            yield opened(fake.env)
    elif bucket.WEED:
        with bucket.real_bucket(tmp_path) as env:
            yield opened(env)
    else:
        pytest.skip("needs SeaweedFS's weed on PATH")


def test_a_long_recording_is_shelved_served_in_little_memory_and_removed(shop, shelf):
    shop.shelf, frames = shelf, wire.speech(500)
    shop.call("live_1", store=True)
    shop.spool.write([Take("live_1", first, frames, frames) for first in range(0, 10_000, 500)])
    whole = shop.spool.path("live_1").read_bytes()
    assert (
        asyncio.run(shop.recordings.settle("live_1")) and shop.row("live_1").recording == "stored"
    )
    size, peak = asyncio.run(shop.fetch("content", "live_1"))
    assert size == len(whole) > 18 << 20 and peak < 6 << 20
    assert shelf.read("live_1.wav", 0, size) == whole

    erasure.delete_session(shop.database, "live_1", NOON_S)
    assert asyncio.run(shop.recordings.settle_all()) == 1
    with pytest.raises(FileNotFoundError):
        shelf.size("live_1.wav")
    shelf.delete("live_1.wav")


def test_a_bucket_that_fails_only_delays_a_recording_and_its_removal(shop, monkeypatch):
    with bucket.fake_bucket() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        shop.shelf, fake.refusing = open_shelf(), True
        shop.call("live_1", store=True)
        shop.spool.write([Take("live_1", 0, [b""], [b""])])
        assert asyncio.run(shop.recordings.settle_all()) == 0
        assert asyncio.run(shop.fetch("content", "live_1"))[0] == 44 + 1_920
        for step in "shelved", "removed":
            fake.refusing = True
            assert asyncio.run(shop.recordings.settle_all()) == 0
            fake.refusing = False
            assert asyncio.run(shop.recordings.settle_all()) == 1
            assert len(fake.objects) == (step == "shelved")
            erasure.delete_session(shop.database, "live_1", NOON_S)


@pytest.mark.parametrize(
    ("place", "advice"),
    [("https://example.com/calls", "AWS_ENDPOINT_URL"), ("s3://", "BUCKET"), ("s3://a", "KEY_ID")],
)
def test_a_bad_place_for_recordings_is_refused_with_advice(place, advice, monkeypatch):
    monkeypatch.setattr("os.environ", {"ANTIPHON_RECORDINGS": place})
    with pytest.raises(StoreError, match=advice):
        open_shelf()
