"""A browser that would take every shortcut, against a server on which they are switched off."""

import pytest

from load.browser import chromium
from tests.api.client import eventually
from tests.server import running_server

pytestmark = [pytest.mark.anyio, pytest.mark.soak]


async def test_it_connects_without_sped_snap_and_instant_connect(open_app, chatter, tmp_path):
    with running_server(tmp_path, "--models", "echo") as server:
        for feature in "sped", "snap", "instant_connect":
            server.command("switch", "off", "feature", feature)
        eventually(lambda: server.output().count("is switched off.") == 3)
        async with chromium(chatter, sped=True, snap=True) as browser:
            app = await open_app(browser, server)
            await app.js("call.prepare()")
            await app.js("call.connect()")
            await app.works()
            assert not await app.js("call.instant")
            assert "a=sctp-init:" in await app.js("call.peerConnection.localDescription.sdp")
            answer = await app.js("call.peerConnection.remoteDescription.sdp")
            assert "a=sctp-init:" not in answer and "a=ice-options:sped" not in answer
            await app.js("call.close()")
