"""The client where UDP is blocked, or its path breaks."""

import pytest

from load.browser import chromium
from load.network import udp_relay
from tests.browser.rig import close_reason, open_sessions

pytestmark = pytest.mark.anyio

ICE_USERNAME = "call.peerConnection.remoteDescription.sdp.match(/a=ice-ufrag:(.*)/)[1]"


@pytest.fixture
async def relay():
    async with udp_relay() as relay:
        yield relay


@pytest.fixture
async def other_relay():
    async with udp_relay() as relay:
        yield relay


async def block_udp(app, relay):
    relay.blackout = True
    await app.page.expose_function("routeAnswer", relay.route)


async def route_by_either(app, relay, other_relay):
    """Answers name `relay` until its blackout, so only a new answer can reach the server."""
    await app.page.expose_function(
        "routeAnswer", lambda answer: (other_relay if relay.blackout else relay).route(answer)
    )


async def test_blocked_udp_falls_back_to_a_spoken_answer(open_app, voice_server, question, relay):
    async with chromium(question, lead_ms=3000) as browser:
        app = await open_app(browser, voice_server, model="gpt-live-1")
        await block_udp(app, relay)
        await app.new_call(fallbackAfterMs=500)
        await app.js("call.connect()")
        assert await app.js("call.transport") == "websocket"
        await app.hears_sound()
        await app.until("transcript('output').includes('Paris')")
        assert "capital of France" in await app.js("transcript('input')")

        (created,), started = await app.replies("sessions"), await app.event("session.started")
        assert started["session"]["id"] == created["reply"]["session"]["id"]
        await app.js("call.close()")
        await app.releases_all()


async def test_a_prepared_call_falls_back_on_the_same_session(app, relay):
    await block_udp(app, relay)
    await app.new_call(fallbackAfterMs=500)
    await app.js("call.prepare()")
    await app.js("call.connect()")
    await app.works()
    (created,), started = await app.replies("sessions"), await app.event("session.started")
    assert started["session"]["id"] == created["reply"]["session"]["id"]
    assert await app.js("[call.transport, call.instant]") == ["websocket", False]
    assert "peer" not in await app.js("held()")
    assert await open_sessions(app.server) == 1


async def test_a_fallback_that_races_webrtc_leaves_one_working_call(app):
    for after_ms in (0, 5, 15, 40):
        await app.new_call(fallbackAfterMs=after_ms)
        await app.js("call.connect()")
        await app.works()
        await app.js("call.close()")
        assert await app.js("seen.endings") == [["close_requested", None]]


async def test_forced_webrtc_fails_where_udp_is_blocked_and_frees_its_slot(app, relay):
    await block_udp(app, relay)
    await app.new_call(transport="webrtc", fallbackAfterMs=100, connectTimeoutMs=2000)
    assert (await app.js("failure(call.connect())"))["code"] == "connection_failed"
    assert await app.js("made.WebSocket.length") == 0
    session_id = await app.until("call.sessionId")
    assert await close_reason(app.server, session_id) == "close_requested"


async def test_a_broken_path_is_restored_by_an_ice_restart(app, relay, other_relay):
    await route_by_either(app, relay, other_relay)
    await app.js("call.prepare()")
    await app.js("call.connect()")
    await app.works()

    relay.blackout = True
    await app.until("seen.states.length > 3")
    assert await app.js("seen.states") == ["connecting", "connected", "reconnecting", "connected"]
    await app.works()
    assert await open_sessions(app.server) == 1
    await app.js("call.close()")
    assert (await app.event("session.closed"))["session"]["id"] == await app.js("call.sessionId")


@pytest.mark.parametrize("warp", [False, True], ids=["default", "warp"])
async def test_a_new_network_restarts_ice(open_app, server, chatter, relay, other_relay, warp):
    async with chromium(chatter, sped=warp, snap=warp) as browser:
        app = await open_app(browser, server)
        await route_by_either(app, relay, other_relay)
        await app.js("call.connect()")
        await app.works()
        before = await app.js(ICE_USERNAME)

        relay.blackout = True
        await app.js("dispatchEvent(new Event('online'))")
        await app.until(f"{ICE_USERNAME} !== '{before}'")
        packets = (await app.js("stats('inbound-rtp')"))["packetsReceived"]
        await app.until(f"stats('inbound-rtp').then(s => s.packetsReceived > {packets + 25})")
        await app.works()
        await app.js("call.close()")
