"""Whole calls from a stock aiortc peer."""

import asyncio
import functools
import json

import pytest

from antiphon.inference.link.pcm import from_pcm
from load.network import Link, kind_of, udp_relay
from load.rtc_peer import rtc_call
from load.signals import Clip, Span
from tests.api import wire
from tests.api.client import stored

ECHO = {"model": "echo"}
TONE = Clip(from_pcm(wire.tone(0.3)), "", Span(0, 300))


def asynchronous(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


def dial(server, config=ECHO, **options):
    return rtc_call(server.base_url, server.key, config, **options)


async def expect(peer, kind, count=1):
    assert await peer.wait_for(lambda: len(peer.events(kind)) >= count, 20_000), peer.arrivals
    return wire.official(json.dumps(peer.events(kind)[count - 1].event))


async def assert_echoes(peer):
    assert await peer.first_sound((await peer.say(TONE)).start_ms) is not None


@pytest.mark.parametrize("options", [{}, {"dcid": 4}, {"video": True}], ids=str)
@asynchronous
async def test_a_call_carries_audio_and_events_and_ends_with_session_closed(echo_server, options):
    async with dial(echo_server, **options) as peer:
        started = await expect(peer, "session.started")
        assert "format" not in started["session"]["audio"]
        await assert_echoes(peer)
        await peer.send(wire.append("thinking"))
        await expect(peer, "session.thinking.appended")
        await peer.send({"type": "session.close"})
        peer.id = (closed := await expect(peer, "session.closed"))["session"]["id"]
    assert stored(echo_server, peer)["usage"] == closed["usage"]


@asynchronous
async def test_bad_messages_get_errors_and_mute_silences_the_track(echo_server):
    async with dial(echo_server) as peer:
        wrong = [wire.start(), wire.audio(b"\0\0"), wire.fixture(b"\0\0")]
        for message in [*map(json.dumps, wrong), "{", b"binary"]:
            peer.channel.send(message)
        await expect(peer, "error", 5)
        codes = [arrival.event["error"]["code"] for arrival in peer.events("error")]
        assert codes == ["event_not_allowed"] * 3 + ["invalid_json"] * 2
        await peer.send({"type": "session.input_audio.mute"})
        await expect(peer, "session.input_audio.muted")
        assert await peer.first_sound((await peer.say(TONE)).start_ms, 700) is None
        await peer.send({"type": "session.input_audio.unmute"})
        await expect(peer, "session.input_audio.unmuted")
        await assert_echoes(peer)


@asynchronous
async def test_a_flood_of_commands_is_answered_whole(echo_server):
    async with dial(echo_server) as peer:
        for n in range(1_500):
            await peer.send({"type": "session.input_audio.unmute", "event_id": str(n)})
        last = await expect(peer, "session.input_audio.unmuted", 1_500)
        assert last["client_event_id"] == "1499"


@asynchronous
async def test_a_snapshot_too_large_for_the_channel_leaves_its_texts_out(echo_server):
    async with dial(echo_server, ECHO | {"instructions": "語" * 100_000}) as peer:
        assert "instructions" not in (await expect(peer, "session.started"))["session"]


@pytest.mark.parametrize("seed", range(2))
@asynchronous
async def test_a_call_connects_and_delivers_events_on_a_bad_network(echo_server, seed):
    bad = Link(delay_ms=30, jitter_ms=40, loss=0.1)
    async with udp_relay(bad, seed=seed) as relay, dial(echo_server, relay=relay) as peer:
        await expect(peer, "session.started")
        relay.rebind()
        await peer.send(wire.append("thinking"))
        await expect(peer, "session.thinking.appended")


@asynchronous
async def test_a_client_that_stops_taking_events_is_dropped(echo_server):
    config = ECHO | {"instructions": "x" * 60_000}
    async with udp_relay() as relay, dial(echo_server, config, relay=relay) as peer:
        peer.id = (await expect(peer, "session.started"))["session"]["id"]
        relay.drop = lambda direction, datagram: (direction, kind_of(datagram)) == ("down", "sctp")
        for _ in range(50):
            await peer.send({"type": "session.update", "session": {}})
        async with asyncio.timeout(15):
            while not (await asyncio.to_thread(stored, echo_server, peer))["close_reason"]:  # noqa: ASYNC110
                await asyncio.sleep(0.2)
