"""Carries connections between gateways, under TLS.

It runs in the supervisor, so that a socket which crosses it outlives a restart of either api.
"""

import asyncio
import json
import socket
from contextlib import closing, suppress

from antiphon.api.fleet import addresses, handover
from antiphon.api.fleet.roster import Roster
from antiphon.api.protocol.errors import ServerError
from antiphon.inference.link.entries import Record
from antiphon.inference.link.tls import client_context, server_context

BRIDGE_ID = "bridge"
_PIECE_BYTES = 64 << 10
# How long the other direction gets for its last words, once one has ended.
_LINGER_S = 2

type _Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Crossing(Record, frozen=True):
    """Goes with a client's socket: the gateway that is to get it, and the request already read."""

    address: str
    request: bytes


def unreachable() -> ServerError:
    return ServerError("server_unavailable", "The call cannot be reached. Try again shortly.")


class Bridge:
    """Other gateways connect to `peers`, and are joined to this one's HTTP port at `own`."""

    def __init__(self, roster: Roster, peers: socket.socket, own: tuple[str, int]) -> None:
        self._roster, self._peers, self._own = roster, peers, own
        # Clients of this gateway whose calls are on another.
        self.crossing = 0

    async def run(self) -> None:
        server = await asyncio.start_server(
            self._let_in,
            sock=self._peers,
            ssl=server_context(self._roster.link_secret),
            ssl_handshake_timeout=addresses.CONNECT_TIMEOUT_S,
        )
        with closing(server):
            await handover.accept(self._roster.handover_path(BRIDGE_ID), self._send_on)

    async def _let_in(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            await _join((reader, writer), await asyncio.open_connection(*self._own))

    async def _send_on(self, line: socket.socket) -> None:
        self.crossing += 1
        try:
            with suppress(OSError):
                client, crossing = await handover.take(line, Crossing, lambda _: True)
                near = await asyncio.open_connection(sock=client)
                with closing(near[1]):
                    await self._cross(near, crossing)
        finally:
            self.crossing -= 1

    async def _cross(self, near: _Stream, crossing: Crossing) -> None:
        tls = client_context(self._roster.link_secret)
        try:
            async with asyncio.timeout(addresses.CONNECT_TIMEOUT_S):
                far = await asyncio.open_connection(*addresses.split(crossing.address), ssl=tls)
        except OSError:
            near[1].write(_refusal())
            return
        far[1].write(crossing.request)
        await _join(near, far)


async def _join(one: _Stream, other: _Stream) -> None:
    for _, writer in one, other:
        line = writer.get_extra_info("socket")
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    pours = [asyncio.create_task(_pour(a[0], b[1])) for a, b in ((one, other), (other, one))]
    try:
        await asyncio.wait(pours, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(pours, timeout=_LINGER_S)
    finally:
        for pour in pours:
            pour.cancel()
        for _, writer in one, other:
            writer.transport.abort()


async def _pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError):
        while piece := await reader.read(_PIECE_BYTES):
            writer.write(piece)
            await writer.drain()


def _refusal() -> bytes:
    body = json.dumps({"error": unreachable().body().model_dump(exclude={"client_event_id"})})
    head = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nContent-Type: application/json"
    return f"{head}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
