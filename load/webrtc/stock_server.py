"""The baseline: an ordinary aiortc app behind the same POST. Its only argument is its port.

It decodes the caller to 24 kHz mono, as a model would need, and sends that back. It checks no key.
"""

import json
import secrets
import sys

import av
import uvicorn
from aiortc import MediaStreamTrack, RTCDataChannel, RTCPeerConnection, RTCSessionDescription
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.cli.talk.audio import RATE_HZ
from load.network import LOOPBACK
from load.rtc_peer import loopback_connection

connections: set[RTCPeerConnection] = set()


class Echo(MediaStreamTrack):
    kind = "audio"

    def __init__(self, caller: MediaStreamTrack) -> None:
        super().__init__()
        self._caller = caller
        self._resampler = av.AudioResampler("s16", "mono", RATE_HZ)

    async def recv(self) -> av.AudioFrame:
        frame = await self._caller.recv()
        assert isinstance(frame, av.AudioFrame)
        (mono,) = self._resampler.resample(frame)
        return mono


async def create_session(request: Request) -> Response:
    offer = (await request.json())["transport"]["sdp"]
    session = {"id": secrets.token_hex(8)}
    connections.add(pc := loopback_connection())

    def greet(channel: RTCDataChannel) -> None:
        channel.send(json.dumps({"type": "session.started", "session": session}))

    async def forget_if_over() -> None:
        if pc.connectionState in ("failed", "closed"):
            connections.discard(pc)
            await pc.close()

    pc.on("track", lambda track: pc.addTrack(Echo(track)))
    pc.on("datachannel", greet)
    pc.on("connectionstatechange", forget_if_over)
    await pc.setRemoteDescription(RTCSessionDescription(offer, "offer"))
    await pc.setLocalDescription(await pc.createAnswer())
    transport = {"type": "webrtc", "sdp": pc.localDescription.sdp}
    return JSONResponse({"session": session, "transport": transport}, 201)


async def ready(request: Request) -> Response:
    return JSONResponse({})


if __name__ == "__main__":
    routes = [
        Route("/v1/live/sessions", create_session, methods=["POST"]),
        Route("/health/ready", ready),
    ]
    uvicorn.run(Starlette(routes=routes), host=LOOPBACK, port=int(sys.argv[1]), access_log=False)
