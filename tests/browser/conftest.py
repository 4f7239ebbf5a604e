import numpy as np
import pytest

from load.browser import chromium
from load.signals import Clip
from load.voices import speak
from tests.browser.rig import QUESTION, ROOT, TIMEOUT_S, App, require, serving
from tests.server import running_server


@pytest.fixture(scope="module")
def anyio_backend():
    require("chromium")
    return "asyncio"


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """`echo` alone. It is not shared with other tests, so its sessions can be counted."""
    with running_server(tmp_path_factory.mktemp("browser"), "--models", "echo") as server:
        yield server


@pytest.fixture(scope="package")
def site():
    folders = {
        "app": ROOT / "tests/browser/site",
        "sdk": ROOT / "sdk_js/dist",
        "openai": ROOT / "tests/js/node_modules/openai",
    }
    with serving(folders) as url:
        yield url


@pytest.fixture(scope="package")
def question():
    return speak(QUESTION, "kristin")


@pytest.fixture(scope="package")
def chatter(question):
    """Speech that outlasts any test."""
    return Clip(np.tile(question.samples, 50), "", question.speech)


@pytest.fixture(scope="module")
async def browser(chatter):
    async with chromium(chatter) as browser:
        yield browser


@pytest.fixture
async def open_page():
    """Opens pages, and checks afterwards that none of them threw."""
    pages, errors = [], []

    async def open_page(browser, **options):
        pages.append(page := await browser.new_page(**options))
        page.set_default_timeout(TIMEOUT_S * 1000)
        page.on("pageerror", lambda error: errors.append(error))
        return page

    yield open_page
    for page in pages:
        await page.close()
    assert not errors


@pytest.fixture
def open_app(open_page, site):
    async def open_app(browser, server, url=site, **session):
        app = App(await open_page(browser), server, {"model": "echo"} | session)
        await app.page.expose_function("mintSecret", app.mint)
        await app.page.goto(f"{url}/app/")
        await app.new_call()
        return app

    return open_app


@pytest.fixture
async def app(open_app, browser, server):
    app = await open_app(browser, server)
    yield app
    await app.js("call.close()")
    await app.releases_all()
