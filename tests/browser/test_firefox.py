"""The client in Firefox, with speech played into a virtual sound card."""

import asyncio

import pytest

from load.browser import write_wav
from tests.browser.firefox import firefox, sound_card
from tests.browser.rig import App, require

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_it_gets_a_spoken_answer_on_each_transport(voice_server, site, question, tmp_path):
    recording = write_wav(tmp_path / "question.wav", question, lead_ms=500)

    async def converse(app, env, **options):
        await app.js("secret => { window.mintSecret = () => secret; }", await app.mint())
        await app.new_call(**options)
        await app.js("call.prepare()")
        await app.js("call.connect()")
        await app.until("call.levels && made.AudioContext.at(-1).currentTime > 0.2")
        player = await asyncio.create_subprocess_exec(
            require("paplay"), "--device=room", recording, env=env
        )
        await app.hears_sound()
        assert await player.wait() == 0
        await app.until("transcript('output').includes('Paris')")
        await app.js("call.close()")
        assert await app.js("seen.endings") == [["close_requested", None]]
        return await app.js("[call.transport, call.instant]")

    loopback = {"media.peerconnection.ice.loopback": True}
    async with sound_card(tmp_path) as env, firefox(tmp_path, env, loopback) as page:
        await page.goto(f"{site}/app/")
        app = App(page, voice_server, {"model": "gpt-live-1"})
        assert await converse(app, env, fallbackAfterMs=3000) == ["websocket", False]
        await app.releases_all()

        # Firefox uses loopback only with that preference, and while the page holds a microphone.
        await app.js("navigator.mediaDevices.getUserMedia({ audio: true })")
        assert await converse(app, env) == ["webrtc", True]
