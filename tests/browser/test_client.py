"""The client's life on each transport, and its errors."""

import asyncio

import pytest

from load.browser import chromium
from tests.browser.rig import AUDIBLE, close_reason, eventually, open_sessions, rest
from tests.server import running_server

pytestmark = pytest.mark.anyio
each_transport = pytest.mark.parametrize("transport", ["webrtc", "websocket"])


@each_transport
async def test_a_call_from_another_origin_mutes_and_closes(app, transport):
    await app.new_call(transport=transport)
    await app.js("call.connect()")
    await app.until(f"call.levels.input > {AUDIBLE}")
    await app.works()
    assert await app.js("call.transport") == transport

    await app.js("call.muted = true")
    # The chatter has no pause as long as this.
    await app.js(f"""async () => {{
        for (let quiet = 0; quiet < 40; await new Promise(go => setTimeout(go, 20))) {{
            quiet = Math.max(call.levels.input, call.levels.output) < {AUDIBLE} ? quiet + 1 : 0;
        }}
    }}""")
    await app.js("call.muted = false")
    await app.hears_sound()

    await app.js("call.close()")
    assert await app.js("seen.states") == ["connecting", "connected", "closed"]
    assert await app.js("seen.endings") == [["close_requested", None]]
    assert await close_reason(app.server, await app.js("call.sessionId")) == "close_requested"
    for misuse in ("call.connect()", "Promise.try(() => call.send({type: 'session.close'}))"):
        assert (await app.js(f"failure({misuse})"))["code"] == "invalid_state"


async def test_a_page_holds_the_floor_and_types_a_turn(app):
    app.session["antiphon"] = {"events": True}
    await app.new_call(transport="webrtc")
    await app.js("call.connect()")
    await app.js("[call.hold(), call.release(), call.sendText('Hello'), call.configure({})]")
    floor = "antiphon.floor.held", "antiphon.floor.released"
    for kind in *floor, "antiphon.turn.created", "session.updated":
        await app.until(f"seen.events.some(event => event.type === '{kind}')")
    await app.js("call.close()")


@each_transport
async def test_a_hangup_by_the_backend_closes_the_call(app, transport):
    await app.new_call(transport=transport)
    await app.js("call.connect()")
    session_id = await app.until("call.sessionId")
    await rest(app.server, "POST", f"live/sessions/{session_id}/hangup")
    await app.releases_all()
    assert await app.js("seen.endings") == [["close_requested", None]]


@each_transport
async def test_a_call_works_when_every_event_is_forbidden(app, transport):
    nothing = {"allowed_client_events": [], "allowed_server_events": []}
    app.session["client"] = {"data_channel": nothing}
    await app.new_call(transport=transport)
    await app.js("call.connect()")
    await app.hears_sound()
    await app.js("call.close()")
    assert "session.started" not in await app.js("seen.events.map(event => event.type)")
    assert await app.js("seen.endings") == [["close_requested", None]]


async def test_a_websocket_call_follows_the_sessions_format(app):
    app.session["audio"] = {"format": {"type": "audio/pcm", "rate": 16_000}}
    await app.new_call(transport="websocket")
    await app.js("call.connect()")
    await app.works()
    await app.js("call.close()")

    app.session["audio"] = {"format": {"type": "audio/pcmu", "rate": 8000}}
    await app.new_call(transport="websocket")
    assert (await app.js("failure(call.connect())"))["code"] == "unsupported_format"


@pytest.mark.parametrize(
    ("transport", "prepared"), [("auto", False), ("auto", True), ("websocket", False)]
)
async def test_closing_at_any_moment_releases_everything(app, transport, prepared):
    close_after = """async delayMs => {
        const connecting = failure(call.connect());
        if (delayMs !== null) await new Promise(go => setTimeout(go, delayMs));
        await call.close();
        return (await connecting)?.code;
    }"""
    for delay_ms in (None, 0, 5, 10, 20, 40, 80, 160):
        await app.new_call(transport=transport)
        if prepared:
            await app.js("call.prepare()")
        assert await app.js(close_after, delay_ms) in ("closed", None)
        assert await app.js("seen.endings") == [["close_requested", None]]
        await app.releases_all()

    async def idle():
        return await open_sessions(app.server) == 0

    await eventually(idle, "every session has closed")


async def test_closing_while_preparing_or_prompting_releases_everything(app):
    error = await app.js("failure(Promise.all([call.prepare(), call.close()]))")
    assert error["code"] == "closed"

    await app.new_call()
    await app.js("void (permission = new Promise(allow => { window.allow = allow; }))")
    assert (await app.js("failure(Promise.all([call.connect(), call.close()]))"))[
        "code"
    ] == "closed"
    await app.js("allow()")
    await app.until("made.tracks.length === 1")
    await app.releases_all()


async def test_the_applications_own_stream_is_left_running(app):
    await app.js(
        """async baseUrl => {
            window.own = await navigator.mediaDevices.getUserMedia({ audio: true });
            newCall({ baseUrl, microphone: own });
            await call.connect();
        }""",
        app.server.base_url,
    )
    await app.works()
    await app.js("call.muted = true, call.close()")
    assert await app.js("own.getTracks().map(t => [t.readyState, t.enabled])") == [["live", True]]
    await app.js("own.getTracks()[0].stop()")


async def test_an_api_key_is_no_use_to_a_page_on_another_origin(app):
    use_key = """([url, key]) => fetch(url, { headers: { Authorization: `Bearer ${key}` } })
        .then(response => response.status, error => error.name)"""
    url = f"{app.server.base_url}/models"
    assert await app.js(use_key, [url, app.server.key]) in (403, "TypeError")
    assert await app.js(use_key, [f"{app.server.base_url}/live/sessions/x", app.server.key]) != 404

    await app.js(
        "([baseUrl, key]) => newCall({ baseUrl, getSecret: () => key })",
        [app.server.base_url, app.server.key],
    )
    assert (await app.js("failure(call.connect())"))["code"] == "secret_unavailable"
    assert await app.js("seen.requests") == []


@each_transport
async def test_a_full_server_and_a_stopping_one_are_explained(
    open_app, browser, tmp_path, transport
):
    with running_server(tmp_path, "--models", "echo", "--capacity", "1") as server:
        first, second = [await open_app(browser, server) for _ in range(2)]
        for app in (first, second):
            await app.new_call(transport=transport)
            await app.js("call.prepare()")
        await first.js("call.connect()")
        assert (await second.js("failure(call.connect())"))["code"] == "server_at_capacity"
        assert await second.js("seen.endings") == [["failed", "server_at_capacity"]]

        await second.new_call(transport=transport, fallbackAfterMs=500)
        await second.js("call.prepare()")
        server.process.terminate()
        await first.releases_all()
        assert await first.js("seen.endings") == [["connection_lost", "server_shutting_down"]]
        await asyncio.to_thread(server.process.wait)
        assert (await second.js("failure(call.connect())"))["code"] == "server_unreachable"
        await second.releases_all()


async def test_a_missing_microphone_is_explained(app):
    await app.new_call(microphone={"deviceId": {"exact": "unplugged"}})
    error = await app.js("failure(call.connect())")
    assert error["code"] == "microphone_missing" and "Connect one" in error["message"]


async def test_an_insecure_page_is_explained(open_app, server, site):
    async with chromium(args=["--host-resolver-rules=MAP plain.test 127.0.0.1"]) as browser:
        app = await open_app(browser, server, site.replace("127.0.0.1", "plain.test"))
        error = await app.js("failure(call.connect())")
    assert error["code"] == "insecure_page" and "HTTPS" in error["message"]
