"""The client comes back to its session by itself."""

import asyncio

import psutil
import pytest

from tests.browser.rig import close_reason
from tests.server import running_server

pytestmark = pytest.mark.anyio
RESUMES = "seen.events.filter(event => event.type === 'antiphon.session.resumed')"


async def test_a_call_outlives_its_connection_and_its_media_process(open_app, browser, tmp_path):
    with running_server(tmp_path, "--models", "echo") as server:
        apps = [await open_app(browser, server, antiphon={"resume": True}) for _ in range(2)]
        for app, transport in zip(apps, ["websocket", "webrtc"], strict=True):
            await app.new_call(transport=transport)
            await app.js("call.connect()")
            await app.event("antiphon.session.resumable")
        by_socket = apps[0]
        await by_socket.js("""() => {
            call.on('state', state => state === 'reconnecting' &&
                call.send({ type: 'session.input_audio.unmute', event_id: 'meanwhile' }));
            made.WebSocket.at(-1).close(4000);
        }""")
        await by_socket.until("seen.events.some(event => event.client_event_id === 'meanwhile')")
        await by_socket.works()

        for media in await asyncio.to_thread(server.processes, "media"):
            psutil.Process(media["pid"]).kill()
        for app, rebuilt in zip(apps, [[False, True], [True]], strict=True):
            await app.until(f"{RESUMES}.length === {len(rebuilt)} && call.state === 'connected'")
            await app.works()
            assert await app.js(f"{RESUMES}.map(event => event.rebuilt)") == rebuilt
            await app.js("call.close()")
            await app.releases_all()
            numbers = await app.js("seen.events.map(one => one.sequence_number).filter(Boolean)")
            assert numbers == list(range(1, len(numbers) + 1))
            assert await app.js("seen.endings") == [["close_requested", None]]
            assert await close_reason(server, await app.js("call.sessionId")) == "close_requested"
        assert [await app.js("call.transport") for app in apps] == ["websocket", "webrtc"]
