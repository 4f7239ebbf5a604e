"""A scripted caller over WebRTC: stock aiortc, on loopback only.

A `Peer` is a `Caller`, so it has `say`, `reply`, `heard`, `events`, `send` and the rest.

    async with rtc_call(url, key, {"model": "gpt-live-1"}) as peer:
        asked = await peer.say(speak("What is the capital of France?"))
        await peer.reply(asked.end_ms)

To do the signalling yourself:

    async with rtc_peer(dcid=0) as peer:
        reply = httpx.post(..., json={"transport": peer.transport}).json()
        await peer.accept(reply["transport"]["sdp"])
        await peer.opened()

The clock starts with the peer, and what is played before it connects is lost. Leaving the block
closes the peer connection without sending `session.close`.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from fractions import Fraction
from typing import Any

import aioice.ice
import av
import httpx
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from antiphon.api.cli.talk.audio import RATE_HZ
from antiphon.api.cli.talk.connection import CallError, Event
from load.caller import ROOM_DB, Caller
from load.formats import PCM_24K
from load.network import LOOPBACK, UdpRelay, without_candidates

OPEN_TIMEOUT_S = 20
_TLS = httpx.create_ssl_context()  # Making one stalls every call in the process.


def loopback_connection() -> RTCPeerConnection:
    # aioice has no setting for its addresses, and leaves loopback out.
    aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: [LOOPBACK]
    return RTCPeerConnection(RTCConfiguration(iceServers=[]))


class Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self) -> None:
        super().__init__()
        self._queue = asyncio.Queue[av.AudioFrame | av.Packet[Any]]()
        self._wanted = False

    def put(self, item: av.AudioFrame | av.Packet[Any]) -> None:
        if self._wanted:
            self._queue.put_nowait(item)

    async def recv(self) -> av.AudioFrame | av.Packet[Any]:
        self._wanted = True
        return await self._queue.get()


class RtcLine:
    """A peer connection as a caller's transport. `dcid` pre-negotiates the channel."""

    def __init__(self, dcid: int | None = None, video: bool = False) -> None:
        self.pc, self.microphone = loopback_connection(), Microphone()
        self.pc.addTrack(self.microphone)
        if video:
            self.pc.addTransceiver("video")
        self.channel = self.pc.createDataChannel("oai-events", negotiated=dcid is not None, id=dcid)
        self.received = asyncio.Queue[Event | bytes | None]()
        self._dcid, self._sent_samples = dcid, 0
        self._listeners: list[asyncio.Task[None]] = []
        self._settled = asyncio.Event()
        self.channel.on("message", lambda text: self.received.put_nowait(json.loads(text)))
        self.channel.on("open", self._settled.set)
        self.pc.on("track", self._on_track)
        self.pc.on("connectionstatechange", self._on_state)

    @property
    def transport(self) -> Event:
        """The request's `transport`, once `offer` has run."""
        dcid = {} if self._dcid is None else {"dcid": self._dcid}
        return {"type": "webrtc", "sdp": self.pc.localDescription.sdp} | dcid

    async def offer(self) -> None:
        await self.pc.setLocalDescription(await self.pc.createOffer())

    async def accept(self, answer: str, relay: UdpRelay | None = None) -> None:
        sdp = relay.route(answer) if relay else answer
        await self.pc.setRemoteDescription(RTCSessionDescription(sdp, "answer"))

    async def post(
        self, url: str, key: str | None, config: Mapping[str, Any] | None, relay: UdpRelay | None
    ) -> Event:
        transport = self.transport | {"sdp": without_candidates(self.transport["sdp"])}
        body = {"transport": transport} | ({} if config is None else {"session": config})
        reply = await post(f"{url}/live/sessions", key, body)
        await self.accept(reply["transport"]["sdp"], relay)
        return reply

    async def opened(self, timeout_s: float = OPEN_TIMEOUT_S) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._settled.wait(), timeout_s)
        if self.channel.readyState != "open":
            raise CallError(f"the channel did not open; the peer is {self.pc.connectionState}")

    async def send(self, event: Mapping[str, Any]) -> None:
        self.channel.send(json.dumps(event))

    async def send_audio(self, audio: bytes) -> None:
        frame = av.AudioFrame("s16", "mono", len(audio) // 2, align=1)
        frame.planes[0].update(audio)
        frame.sample_rate, frame.time_base = RATE_HZ, Fraction(1, RATE_HZ)
        frame.pts = self._sent_samples
        self._sent_samples += frame.samples
        self.microphone.put(frame)

    async def events(self) -> AsyncIterator[Event | bytes]:
        while (item := await self.received.get()) is not None:
            yield item

    async def hang_up(self, reader: asyncio.Task[None]) -> None:
        await self.close()
        await reader

    async def close(self) -> None:
        await self.pc.close()
        for listener in self._listeners:
            listener.cancel()
        await asyncio.gather(*self._listeners, return_exceptions=True)
        self.received.put_nowait(None)

    def _on_state(self) -> None:
        if self.pc.connectionState in ("failed", "closed"):
            self._settled.set()
            self.received.put_nowait(None)

    def _on_track(self, track: MediaStreamTrack) -> None:
        if track.kind == "audio":
            self._listeners.append(asyncio.create_task(self._listen(track)))

    async def _listen(self, track: MediaStreamTrack) -> None:
        resampler = av.AudioResampler("s16", "mono", RATE_HZ)
        with suppress(MediaStreamError):
            while isinstance(frame := await track.recv(), av.AudioFrame):
                for mono in resampler.resample(frame):
                    self.received.put_nowait(mono.to_ndarray().tobytes())


class Peer(Caller):
    """`pc` and `channel` are aiortc's own. `post` sets `session_id`."""

    def __init__(self, line: RtcLine, room_db: float | None) -> None:
        super().__init__(line, PCM_24K, room_db)
        self.pc, self.channel, self.transport = line.pc, line.channel, line.transport
        self.accept, self.opened = line.accept, line.opened
        self.session_id = ""
        self._line = line

    async def post(
        self,
        url: str,
        key: str | None,
        config: Mapping[str, Any] | None = None,
        relay: UdpRelay | None = None,
    ) -> Event:
        """Posts the offer without its candidates, applies the answer, and returns the reply."""
        reply = await self._line.post(url, key, config, relay)
        self.session_id = reply["session"]["id"]
        return reply


@asynccontextmanager
async def rtc_peer(
    *,
    dcid: int | None = None,
    video: bool = False,
    room_db: float | None = ROOM_DB,
    line_type: type[RtcLine] = RtcLine,
) -> AsyncIterator[Peer]:
    """A peer that has made its offer, which is in `transport`."""
    line = line_type(dcid, video)
    try:
        await line.offer()
        peer = Peer(line, room_db)
        try:
            yield peer
        finally:
            await peer.hang_up()
    finally:
        await line.close()


@asynccontextmanager
async def rtc_call(
    url: str,
    key: str | None,
    config: Mapping[str, Any] | None,
    *,
    relay: UdpRelay | None = None,
    **options: Any,
) -> AsyncIterator[Peer]:
    """A peer whose channel is open. With a client secret for `key`, `config` is None."""
    async with rtc_peer(**options) as peer:
        await peer.post(url, key, config, relay)
        await peer.opened()
        yield peer


async def post(url: str, key: str | None, body: Mapping[str, Any]) -> Event:
    """Returns the reply's JSON, or raises `CallError`."""
    async with httpx.AsyncClient(verify=_TLS, trust_env=False, timeout=OPEN_TIMEOUT_S) as client:
        response = await client.post(url, json=body, headers={"Authorization": f"Bearer {key}"})
    if response.is_error:
        raise CallError(f"{url} answered {response.status_code}: {response.text}")
    return dict(response.json())
