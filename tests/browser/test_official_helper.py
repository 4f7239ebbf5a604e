"""The `openai` package's WebRTC helper, unmodified."""

import pytest

from load.browser import chromium
from tests.browser.rig import AUDIBLE, close_reason, rest

pytestmark = pytest.mark.anyio

HEARS_SOUND = f"stats('inbound-rtp').then(report => report?.audioLevel > {AUDIBLE})"


async def connect(app, kinds):
    async def exchange(sdp):
        body = {"session": app.session, "transport": {"type": "webrtc", "sdp": sdp}}
        return (await rest(app.server, "POST", "live/sessions", body))["transport"]["sdp"]

    await app.page.expose_function("exchangeSdp", exchange)
    await app.js("async kinds => (await import('./official.js')).connect(kinds)", kinds)
    return (await app.event("session.started"))["session"]["id"]


async def test_it_gets_a_spoken_answer(open_app, voice_server, question):
    async with chromium(question, lead_ms=2000) as browser:
        app = await open_app(browser, voice_server, model="gpt-live-1")
        await connect(app, ["audio"])
        await app.until(HEARS_SOUND)
        await app.until("transcript('output').includes('Paris')")
        assert "capital of France" in await app.js("transcript('input')")
        await app.js("call.send({ type: 'session.close' })")
        assert (await app.event("session.closed"))["reason"] == "close_requested"


@pytest.mark.parametrize("kinds", [["video", "audio"], ["audio", "video"]], ids="_then_".join)
async def test_video_is_declined_and_the_call_goes_on(open_app, browser, server, kinds):
    app = await open_app(browser, server)
    session_id = await connect(app, kinds)
    await app.until(HEARS_SOUND)
    sending = """call.peerConnection.getTransceivers()
        .filter(each => each.currentDirection?.startsWith("send"))
        .map(each => each.sender.track.kind)"""
    assert await app.js(sending) == ["audio"]
    await app.js("call.close()")
    assert await close_reason(server, session_id) == "remote_hangup"
