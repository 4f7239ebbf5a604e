"""Instant Connect and WARP, from a page on another origin."""

import pytest

from load.browser import chromium
from tests.browser.rig import close_reason, open_sessions, rest

pytestmark = pytest.mark.anyio

DTLS_1_3 = "FEFC"


@pytest.mark.parametrize("sped", [False, True], ids=["no_sped", "sped"])
@pytest.mark.parametrize("snap", [False, True], ids=["no_snap", "snap"])
async def test_a_ticket_starts_one_session(open_app, server, chatter, sped, snap):
    async with chromium(chatter, sped=sped, snap=snap) as browser:
        app = await open_app(browser, server)
        await app.js("call.prepare()")
        assert await open_sessions(server) == 0
        assert await app.js("made.tracks.length") == 0

        await app.js("call.connect()")
        await app.works()
        (created,) = await app.replies("sessions")
        assert created["reply"]["ticket_used"] and await app.js("call.instant")
        started = await app.event("session.started")
        assert started["session"]["id"] == created["reply"]["session"]["id"]
        assert await open_sessions(server) == 1
        assert await app.js("held().filter(name => name === 'peer').length") == 1

        assert (await app.js("stats('transport')"))["tlsVersion"] == DTLS_1_3
        for side in ("local", "remote"):
            sdp = await app.js(f"call.peerConnection.{side}Description.sdp")
            options = [line for line in sdp.splitlines() if line.startswith("a=ice-options:")]
            assert any("sped" in line for line in options) == sped
            assert ("a=sctp-init:" in sdp) == snap
        await app.js("call.close()")


async def test_the_first_packet_starts_the_session_and_carries_the_microphone(app):
    await app.js("call.prepare()")
    await app.js("""() => {
        window.beforeRequest = () => new Promise(release => { window.release = release; });
        for (const peer of made.RTCPeerConnection) {
            peer.addEventListener("signalingstatechange", () => {
                window.trackAtAnswer ??= peer.getSenders()[0].track?.readyState ?? "none";
            });
        }
    }""")
    await app.js("call.connect()")
    await app.works()
    assert await app.js("trackAtAnswer") == "live"

    await app.js("beforeRequest = null, release()")
    (created,) = await app.replies("sessions")
    assert created["reply"]["session"]["id"] == await app.js("call.sessionId")
    assert await open_sessions(app.server) == 1


async def test_the_call_survives_the_loss_of_its_racing_request(app):
    await app.js("call.prepare()")
    await app.page.route("**/live/sessions", lambda route: route.abort())
    await app.js("call.connect()")
    await app.works()
    assert await app.js("call.instant")


async def test_a_stale_ticket_gives_way_to_ordinary_signalling(app):
    await app.js("call.prepare()")
    (issued,), (secret,) = await app.replies("tickets"), await app.js("seen.secrets")
    # A secret's newer ticket voids the older.
    await rest(app.server, "POST", "live/tickets", issued["body"], secret)

    await app.js("call.connect()")
    await app.works()
    (created,) = await app.replies("sessions")
    assert created["reply"]["ticket_used"] is False
    assert await app.js("[call.transport, call.instant]") == ["webrtc", False]
    assert await open_sessions(app.server) == 1


async def test_a_prepared_call_renews_itself_before_it_expires(app):
    app.secret_lives_s = [3]
    await app.js("call.prepare()")
    await app.until("made.RTCPeerConnection[0].signalingState === 'closed'")
    assert await app.js("held().filter(name => name === 'peer').length") == 2

    await app.js("call.connect()")
    (_, renewed), (created,) = await app.replies("tickets"), await app.replies("sessions")
    assert created["body"]["ticket"] == renewed["reply"]["ticket"]
    assert created["reply"]["ticket_used"]


@pytest.mark.parametrize("transport", ["auto", "websocket"])
async def test_a_dead_secret_is_replaced(app, transport):
    await app.new_call(transport=transport)
    await app.js("call.prepare()")
    (secret,) = await app.js("seen.secrets")
    spend = """([url, secret]) => new Promise(resolve => {
        const socket = new WebSocket(url, ["antiphon", `antiphon-secret.${secret}`]);
        socket.onmessage = ({ data }) => (socket.close(), resolve(JSON.parse(data).session?.id));
    })"""
    other_id = await app.js(spend, [f"{app.server.base_url}/live/sessions", secret])
    await close_reason(app.server, other_id)

    await app.js("call.connect()")
    await app.works()
    assert await app.js("seen.secrets.length") == 2
    assert await app.js("call.sessionId") != other_id


async def test_an_open_permission_prompt_holds_no_session(app):
    await app.new_call(connectTimeoutMs=20_000)
    await app.js("call.prepare()")
    await app.js("void (permission = new Promise(allow => { window.allow = allow; }))")
    await app.js("void (connecting = call.connect())")
    assert await open_sessions(app.server) == 0
    assert await app.js("seen.requests.map(request => request.route)") == ["tickets"]
    assert "timer" not in await app.js("held()")

    await app.js("allow(), connecting")
    await app.works()
    timing = await app.js("call.timing")
    assert 0 < timing["microphoneMs"] < timing["mediaMs"] <= timing["dataMs"]
