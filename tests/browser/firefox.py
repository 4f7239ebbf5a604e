"""A stock Firefox, driven over WebDriver BiDi. Playwright drives only its own build."""

import asyncio
import itertools
import json
import os
import re
from contextlib import asynccontextmanager

from websockets.asyncio.client import connect

from tests.browser.rig import eventually, require

PREFERENCES = {
    "media.navigator.permission.disabled": True,
    "media.autoplay.default": 0,
    "media.autoplay.block-webaudio": False,
    # With these, it reaches nothing but the addresses that a test gives it.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "media.peerconnection.ice.obfuscate_host_addresses": False,
}


class Page:
    """As much of Playwright's `Page` as `App` uses."""

    def __init__(self, socket):
        self._socket, self._ids, self._context = socket, itertools.count(), None

    async def goto(self, url):
        await self._command("session.new", capabilities={})
        self._context = (await self._command("browsingContext.getTree"))["contexts"][0]["context"]
        await self._command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    async def evaluate(self, expression, argument=None):
        wrapped = f"""(async () => {{
            const [value, argument] = [({expression}), {json.dumps(argument)}];
            const result = await (value instanceof Function ? value(argument) : value);
            return JSON.stringify(result ?? null);
        }})()"""
        reply = await self._command(
            "script.evaluate",
            expression=wrapped,
            target={"context": self._context},
            awaitPromise=True,
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return json.loads(reply["result"]["value"])

    async def _command(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        await self._socket.send(json.dumps(request))
        reply = json.loads(await self._socket.recv())
        assert reply["type"] == "success", reply
        return reply["result"]


@asynccontextmanager
async def firefox(profile, env, preferences):
    """Yields its one page."""
    lines = (
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
        for name, value in (PREFERENCES | preferences).items()
    )
    (profile / "user.js").write_text("".join(lines))
    log_path = profile / "log"
    options = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]

    async def address():
        return re.search(r"BiDi listening on (\S+)\n", log_path.read_text())

    with log_path.open("w") as log:
        async with _running("firefox-esr", *options, env=env, stdout=log, stderr=log):
            url = (await eventually(address, "Firefox starts"))[1]
            async with connect(f"{url}/session", proxy=None) as socket:
                yield Page(socket)


@asynccontextmanager
async def sound_card(folder):
    """Firefox runs no audio without one. Yields the environment that leads to it.

    The speaker is the sink `speaker`, and what is played to the sink `room` reaches the microphone.
    """
    socket = folder / "sound.sock"
    env = os.environ | {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "PULSE_SERVER": f"unix:{socket}",
        "PULSE_SINK": "speaker",
    }
    modules = [
        "module-null-sink sink_name=speaker norewinds=1",
        "module-null-sink sink_name=room norewinds=1",
        "module-remap-source source_name=microphone master=room.monitor",
        f"module-native-protocol-unix socket={socket} auth-anonymous=1",
    ]
    options = ["-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no"]
    async with _running("pulseaudio", *options, *(f"--load={m}" for m in modules), env=env):
        await eventually(lambda: asyncio.to_thread(socket.exists), "PulseAudio starts")
        yield env


@asynccontextmanager
async def _running(program, *args, **options):
    process = await asyncio.create_subprocess_exec(require(program), *args, **options)
    try:
        yield
    finally:
        process.terminate()
        await process.wait()
