"""A bad network on loopback: a UDP relay for media, and a TCP relay for signalling.

    async with udp_relay(Link(delay_ms=100, jitter_ms=40, loss=0.1)) as relay:
        answer = relay.route(answer)  # The client now reaches the server through the relay.
        relay.drop = lambda direction, datagram: kind_of(datagram) == "rtp"
        relay.rebind()

"up" is from the client to the server, and "down" is back. Every setting may change at any time.
"""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from random import Random
from typing import Literal
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"
_CANDIDATE = re.compile(r"^(a=candidate:\S+ \d+ udp \d+) (\S+) (\d+)", re.MULTILINE | re.IGNORECASE)

type Address = tuple[str, int]
type Direction = Literal["up", "down"]


@dataclass(frozen=True, slots=True)
class Link:
    """One direction. Each datagram waits up to `jitter_ms` more, so some overtake others."""

    delay_ms: float = 0
    jitter_ms: float = 0
    loss: float = 0

    def transit_s(self, random: Random) -> float | None:
        """How long the next datagram takes, or None if it is lost."""
        lost, jitter_ms = random.random() < self.loss, random.uniform(0, self.jitter_ms)
        return None if lost else (self.delay_ms + jitter_ms) / 1000


CLEAN = Link()


class UdpRelay:
    """Like a NAT, it gives each client its own source address toward `server`.

    `drop` sees every datagram as it enters, so it serves as a tap too. A true result loses the
    datagram. During a `blackout` all are lost.
    """

    def __init__(self, up: Link, down: Link, seed: int) -> None:
        self.up, self.down = up, down
        self.server: Address | None = None
        self.drop: Callable[[Direction, bytes], object] = lambda direction, datagram: False
        self.blackout = False
        self._loop = asyncio.get_running_loop()
        self._random = {direction: Random(f"{seed} {direction}") for direction in ("up", "down")}
        self._outside: dict[Address, socket.socket] = {}
        self._inside = self._open(self._from_client)
        self.address: Address = self._inside.getsockname()

    def route(self, answer: str) -> str:
        """Relays to the answer's first candidate, and returns an answer that names the relay."""
        self.server = candidates(answer)[0]
        return point_at(answer, self.address)

    def rebind(self) -> None:
        """The server sees each client at a new address, and the old ones go dead."""
        old = self._outside
        # Opened first, so that no new socket can get an old one's port.
        self._outside = {client: self._open_for(client) for client in old}
        for sock in old.values():
            self._close(sock)

    def close(self) -> None:
        for sock in (self._inside, *self._outside.values()):
            self._close(sock)

    def _from_client(self, datagram: bytes, client: Address) -> None:
        if client not in self._outside:
            self._outside[client] = self._open_for(client)
        if server := self.server:
            self._carry("up", datagram, lambda: self._outside[client].sendto(datagram, server))

    def _open_for(self, client: Address) -> socket.socket:
        def from_server(datagram: bytes, _: Address) -> None:
            self._carry("down", datagram, lambda: self._inside.sendto(datagram, client))

        return self._open(from_server)

    def _carry(self, direction: Direction, datagram: bytes, send: Callable[[], object]) -> None:
        def arrive() -> None:
            with suppress(OSError):  # The relay has closed, or a buffer is full.
                send()

        transit_s = (self.up if direction == "up" else self.down).transit_s(self._random[direction])
        if self.drop(direction, datagram) or self.blackout or transit_s is None:
            return
        if transit_s:
            self._loop.call_later(transit_s, arrive)
        else:
            arrive()

    def _open(self, receive: Callable[[bytes, Address], None]) -> socket.socket:
        def read() -> None:
            with suppress(BlockingIOError):
                receive(*sock.recvfrom(65_535))

        sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        sock.setblocking(False)
        sock.bind((LOOPBACK, 0))
        self._loop.add_reader(sock, read)
        return sock

    def _close(self, sock: socket.socket) -> None:
        self._loop.remove_reader(sock)
        sock.close()


@asynccontextmanager
async def udp_relay(
    up: Link = CLEAN, down: Link | None = None, *, seed: int = 0
) -> AsyncIterator[UdpRelay]:
    """`down` is like `up` unless given. Call `route`, or set `server`, before any traffic."""
    relay = UdpRelay(up, down or up, seed)
    try:
        yield relay
    finally:
        relay.close()


@asynccontextmanager
async def tcp_relay(url: str, delay_ms: float) -> AsyncIterator[str]:
    """Yields a URL that reaches `url` with this delay each way. Connecting takes no time."""
    parts, tasks = urlsplit(url), set[asyncio.Task[None]]()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writers = [writer]
        try:
            with suppress(OSError):
                far_reader, far_writer = await asyncio.open_connection(parts.hostname, parts.port)
                writers.append(far_writer)
                await asyncio.gather(
                    _pipe(reader, far_writer, delay_ms), _pipe(far_reader, writer, delay_ms)
                )
        finally:
            for each in writers:
                each.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(serve(reader, writer)))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_server(accept, LOOPBACK, 0)
    try:
        yield parts._replace(netloc=f"{LOOPBACK}:{server.sockets[0].getsockname()[1]}").geturl()
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _pipe(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay_ms: float
) -> None:
    def arrive(data: bytes) -> None:
        if not writer.is_closing():
            writer.write(data)

    with suppress(OSError):
        while data := await reader.read(65_536):
            asyncio.get_running_loop().call_later(delay_ms / 1000, arrive, data)
    await asyncio.sleep(delay_ms / 1000)
    writer.close()


def candidates(sdp: str) -> list[Address]:
    return [(host, int(port)) for _, host, port in _CANDIDATE.findall(sdp)]


def point_at(sdp: str, address: Address) -> str:
    """Gives every UDP candidate this address."""
    return _CANDIDATE.sub(rf"\1 {address[0]} {address[1]}", sdp)


def without_candidates(sdp: str) -> str:
    """For an offer, so that a full ICE server cannot find a way around the relay."""
    return re.sub(r"^a=(candidate:|end-of-candidates).*\n", "", sdp, flags=re.MULTILINE)


def kind_of(datagram: bytes) -> Literal["stun", "dtls", "sctp", "rtcp", "rtp"]:
    """By RFC 7983. "dtls" is the handshake, and "sctp" is any DTLS record after it."""
    first = datagram[0]
    if first < 4:
        return "stun"
    if first < 64:
        # A DTLS 1.3 header ends with the epoch, which is 3 once the handshake is over.
        return "sctp" if first == 23 or first & 0b1110_0011 == 0b0010_0011 else "dtls"
    return "rtcp" if 192 <= datagram[1] <= 223 else "rtp"
