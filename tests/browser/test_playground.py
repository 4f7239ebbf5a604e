"""The playground, used as a person would use it."""

import re
from functools import partial

import pytest
from playwright.async_api import expect

from load.browser import chromium
from load.network import udp_relay
from tests.browser.rig import TIMEOUT_S, until

pytestmark = pytest.mark.anyio
expect.set_options(timeout=TIMEOUT_S * 1000)

PHONE = {"viewport": {"width": 360, "height": 640}, "is_mobile": True, "has_touch": True}
TIME = re.compile(r"^\d+ ms$")
FITS = "document.documentElement.scrollWidth <= 360"
# The meters span 60 dB, so this is -30 dB.
SOUNDS = "document.querySelector('#output-level').value > 0.5"
KEEP_CHANNELS = """
const create = RTCPeerConnection.prototype.createDataChannel;
window.channels = [];
RTCPeerConnection.prototype.createDataChannel = function (...args) {
    channels.push(create.apply(this, args));
    return channels.at(-1);
};
"""


def origin(server):
    return server.base_url.removesuffix("v1")


def link(server):
    return re.search(r"Playground: (\S+)", server.output())[1]


def prepared(page):
    return page.expect_event("requestfinished", lambda request: request.url.endswith("/tickets"))


async def call(page):
    await page.get_by_role("button", name="Start call").click()
    await expect(page.get_by_role("status")).to_have_text("Connected")


async def test_the_keyboard_alone_gets_a_spoken_answer(open_page, voice_server, question):
    async with chromium(question, lead_ms=1500) as browser:
        page, urls, complaints = await open_page(browser), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        async with prepared(page):
            await page.goto(link(voice_server))
        assert page.url == origin(voice_server)

        for control in ("talk", "captions", "model", "voice"):
            await page.keyboard.press("Tab")
            await expect(page.locator(f"#{control}")).to_be_focused()
            await expect(page.locator(f"#{control}")).to_have_css("outline-style", "solid")
        await page.keyboard.press("ArrowDown")
        await page.keyboard.press("Tab")
        async with page.expect_request(
            lambda sent: "Be brief." in (sent.post_data or "")
        ) as minted:
            await page.keyboard.type("Be brief.")
        session = (await minted.value).post_data_json["session"]
        second_voice = await page.locator("#voice option").nth(1).get_attribute("value")
        assert session["audio"]["output"]["voice"] == second_voice

        for _ in range(4):
            await page.keyboard.press("Shift+Tab")
        await page.keyboard.press("Enter")
        await until(page, SOUNDS)
        await expect(page.locator("#captions .assistant")).to_contain_text("Paris")
        await expect(page.locator("#captions .user")).to_contain_text("capital of France")
        await expect(page.locator("#captions .user")).not_to_contain_class("provisional")
        await expect(page.locator("#connect-time")).to_have_text(TIME)
        await expect(page.locator("#reply-time")).to_have_text(TIME)
        await expect(page.locator("#transport")).to_have_text("WebRTC")
        await expect(page.locator("#transport-note")).to_have_text("Instant Connect")
        await expect(page.get_by_label("Instructions")).to_be_disabled()

        await page.keyboard.press("Space")
        await expect(page.get_by_role("status")).to_have_text("Call ended")
        await expect(page.get_by_role("alert", include_hidden=True)).to_be_empty()
    assert complaints == []
    assert [url for url in urls if not url.startswith(origin(voice_server))] == []


async def test_captions_are_text_and_fit_a_phone_while_both_speak(open_page, browser, server):
    page = await open_page(browser, **PHONE)
    await page.add_init_script(KEEP_CHANNELS)
    await page.goto(link(server))
    await call(page)
    await until(page, SOUNDS)

    # No engine can be made to say these, so they are put on the open channel.
    markup, long_word = "<script>window.ran = true</script><img src=x>", "a" * 200
    reply = {"id": "msg_1", "type": "message", "role": "assistant", "text": f"{markup} {long_word}"}
    caller = {"id": "msg_2", "type": "message", "role": "user", "text": "Mhm"}
    next_reply = reply | {"id": "msg_2", "text": "Yes?"}

    async def receive(kind, **fields):
        await page.evaluate(
            """event => channels.find(channel => channel.readyState === "open")
                .dispatchEvent(new MessageEvent("message", { data: JSON.stringify(event) }))""",
            {"type": f"antiphon.transcript.{kind}", **fields},
        )

    lines, provisional = page.locator("#captions .words"), page.locator(".provisional .words")
    await receive("speculative", messages=[reply, caller])
    await expect(provisional).to_have_text([reply["text"], "Mhm"])
    await receive("final", message=reply)
    await receive("acknowledgement", message=caller | {"id": "ack_1", "type": "acknowledgement"})
    await receive("speculative", messages=[next_reply])
    await expect(lines).to_have_text([reply["text"], "(Mhm)", "Yes?"])
    await expect(page.locator(".provisional")).to_have_text("Assistant Yes?")
    assert await page.locator("#captions :is(script, img)").count() == 0
    assert await page.evaluate(FITS)
    assert await page.locator("#captions").evaluate("log => log.scrollWidth <= log.clientWidth")
    await expect(page.get_by_role("button", name="End call")).to_be_in_viewport()

    await page.get_by_role("button", name="End call").tap()
    await call(page)
    await expect(lines).to_have_count(0)
    await page.get_by_role("button", name="End call").tap()
    await expect(page.get_by_role("status")).to_have_text("Call ended")


async def test_a_task_is_declined_at_once_unless_a_backend_is_chosen(open_page, browser, server):
    page = await open_page(browser)
    await page.add_init_script(KEEP_CHANNELS)
    await page.goto(link(server))
    await call(page)
    sent = await page.evaluate(
        """() => {
            const open = channels.find(channel => channel.readyState === "open"), sent = [];
            open.send = message => sent.push(JSON.parse(message));
            for (const target of ["client", "responses"]) {
                const delegation = { id: target, target };
                const data = JSON.stringify({ type: "session.delegation.created", delegation });
                open.dispatchEvent(new MessageEvent("message", { data }));
            }
            delete open.send;
            return sent;
        }"""
    )
    assert [(one["type"], one["delegation_id"]) for one in sent] == [
        ("session.commentary.append", "client")
    ]
    await page.get_by_role("button", name="End call").click()
    async with page.expect_response(
        lambda reply: "thinker" in (reply.request.post_data or "")
    ) as minted:
        await page.get_by_label("Backend model").fill("thinker")
    session = (await (await minted.value).json())["session"]
    assert session["delegation"]["responses"]["model"] == "thinker"
    assert session["antiphon"]["timezone"]


async def test_it_falls_back_within_its_content_policy(open_page, browser, server):
    async def through(relay, route):
        reply = await (await route.fetch()).json()
        reply["transport"]["sdp"] = relay.route(reply["transport"]["sdp"])
        await route.fulfill(status=201, json=reply)

    async with udp_relay() as relay:
        relay.blackout = True
        page = await open_page(browser)
        await page.route(re.compile("/live/(tickets|sessions)$"), partial(through, relay))
        await page.goto(link(server))
        await call(page)
        await expect(page.locator("#transport")).to_have_text("WebSocket")
        await until(page, SOUNDS)
        await page.unroute_all(behavior="ignoreErrors")


async def test_signing_in_with_a_key_or_a_new_link(open_page, browser, server):
    page = await open_page(browser, **PHONE)
    start, problem = page.get_by_role("button", name="Start call"), page.get_by_role("alert")
    await page.goto(origin(server))
    await expect(page.get_by_text("antiphon playground", exact=True)).to_be_visible()
    await expect(start).to_be_hidden()
    assert await page.evaluate(FITS)

    await page.get_by_label("API key").fill("sk-wrong")
    await page.keyboard.press("Enter")
    await expect(problem).to_contain_text("does not know that API key")
    await page.get_by_label("API key").fill(server.key)
    await page.keyboard.press("Enter")
    await expect(start).to_be_focused()
    await page.reload()
    await expect(start).to_be_visible()

    await page.goto(f"{origin(server)}#pg_stale")
    await expect(problem).to_contain_text("link has expired")
    await expect(start).to_be_hidden()
    await page.goto(re.search(r"http\S+", server.command("playground"))[0])
    await expect(start).to_be_visible()
    assert page.url == origin(server)


async def test_a_denied_microphone_gets_advice(open_page, server):
    async with chromium(allow_microphone=False) as browser:
        page = await open_page(browser)
        await page.goto(link(server))
        await page.get_by_role("button", name="Start call").click()
        await expect(page.get_by_role("alert")).to_contain_text("Allow it in this site's settings")
        await expect(page.get_by_role("status")).to_have_text("Could not connect")
        await expect(page.get_by_role("button", name="Start call")).to_be_enabled()
