"""examples/browser, installed and run as its instructions say."""

import os
import re
import shutil
import subprocess

import pytest
from playwright.async_api import expect

from load.browser import chromium
from tests.browser.rig import ROOT, TIMEOUT_S, require

pytestmark = pytest.mark.anyio


@pytest.fixture
def example_url(voice_server, tmp_path):
    for folder in ("sdk_js", "examples/browser"):
        ignore = shutil.ignore_patterns("node_modules")
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=ignore)
    example = tmp_path / "examples/browser"
    subprocess.run([require("npm"), "install", "--no-audit"], cwd=example, check=True, timeout=120)
    settings = {"ANTIPHON_URL": voice_server.base_url, "ANTIPHON_API_KEY": voice_server.key}
    with subprocess.Popen(
        [require("node"), "server.js"],
        cwd=example,
        env=os.environ | settings | {"PORT": "0"},
        stdout=subprocess.PIPE,
        text=True,
    ) as backend:
        try:
            yield re.search(r"http\S+", backend.stdout.readline())[0]
        finally:
            backend.terminate()


async def test_the_example_gets_an_answer(open_page, example_url, question):
    async with chromium(question, lead_ms=1500) as browser:
        page = await open_page(browser)
        await page.goto(example_url)
        await page.get_by_role("button", name="Talk").click()
        await expect(page.locator("output")).to_contain_text("Paris", timeout=TIMEOUT_S * 1000)
        await page.get_by_role("button", name="Hang up").click()
        await expect(page.get_by_role("button", name="Talk")).to_be_visible()
