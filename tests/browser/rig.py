"""What the browser tests share: an application's site, and a handle on its page."""

import asyncio
import os
import shutil
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from playwright.async_api import Page

from tests.server import Server

ROOT = Path(__file__).parents[2]
QUESTION = "What is the capital of France?"
TIMEOUT_S = 30
# Well above silence and comfort noise, and well below speech.
AUDIBLE = 0.01
# A busy machine must not pass for blocked UDP.
NEVER_FALL_BACK_MS = TIMEOUT_S * 1000


def require(program):
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not on PATH")
    return path


@contextmanager
def serving(folders):
    """Serves each folder under its name, on an origin other than Antiphon's."""

    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            _, name, rest = path.split("/", 2)
            self.directory = str(folders[name])
            return super().translate_path(f"/{rest}")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{site.server_port}"
        finally:
            site.shutdown()


async def rest(server, method, path, body=None, credential=None):
    headers = {"Authorization": f"Bearer {credential or server.key}"}
    async with httpx.AsyncClient(headers=headers, timeout=TIMEOUT_S, trust_env=False) as client:
        response = await client.request(method, f"{server.base_url}/{path}", json=body)
    assert response.is_success, response.text
    return response.json() if response.content else None


async def mint(server, session, seconds=600):
    body = {"session": session, "expires_after": {"seconds": seconds}}
    return (await rest(server, "POST", "live/client_secrets", body))["value"]


async def eventually(check, what):
    """Awaits `check()` until its result is true, and returns that."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (result := await check()):
        assert time.monotonic() < deadline, f"never true: {what}"
        await asyncio.sleep(0.02)
    return result


async def until(page, expression):
    """Playwright's own wait uses `eval`, which the playground's content policy forbids."""
    return await eventually(lambda: page.evaluate(expression), expression)


async def open_sessions(server):
    return sum(each["sessions"] for each in await asyncio.to_thread(server.processes, "media"))


async def close_reason(server, session_id):
    async def read():
        return (await rest(server, "GET", f"live/sessions/{session_id}"))["close_reason"]

    return await eventually(read, "the session closes")


@dataclass
class App:
    """The page in `site/`, where `call` is a `Call`, and `seen` is all that it has done."""

    page: Page
    server: Server
    session: dict
    secret_lives_s: list = field(default_factory=list)

    async def mint(self):
        life_s = self.secret_lives_s.pop(0) if self.secret_lives_s else 600
        return await mint(self.server, self.session, life_s)

    async def new_call(self, **options):
        defaults = {"baseUrl": self.server.base_url, "fallbackAfterMs": NEVER_FALL_BACK_MS}
        await self.page.evaluate("options => newCall(options)", defaults | options)

    async def js(self, expression, argument=None):
        return await asyncio.wait_for(self.page.evaluate(expression, argument), 2 * TIMEOUT_S)

    async def until(self, expression):
        return await until(self.page, expression)

    async def event(self, kind):
        return await self.until(f"seen.events.find(event => event.type === '{kind}')")

    async def replies(self, route):
        """Waits until each request that was made of a route is answered."""
        made = f"seen.requests.filter(request => request.route === '{route}')"
        return await self.until(f"{made}.every(request => request.status) && {made}")

    async def hears_sound(self):
        await self.until(f"call.levels.output > {AUDIBLE}")

    async def works(self):
        """Sound comes back from `echo`, and an event is answered."""
        await self.hears_sound()
        event_id = f"check_{time.monotonic_ns()}"
        command = {"type": "session.input_audio.unmute", "event_id": event_id}
        await self.js("command => call.send(command)", command)
        await self.until(f"seen.events.some(event => event.client_event_id === '{event_id}')")

    async def releases_all(self):
        await self.until("held().length === 0")
