import asyncio
import socket
import time
from contextlib import asynccontextmanager
from random import Random

import pytest

from load.network import (
    LOOPBACK,
    Link,
    candidates,
    kind_of,
    point_at,
    tcp_relay,
    udp_relay,
    without_candidates,
)

SDP = (
    "m=audio 9 UDP/TLS/RTP/SAVPF 111\r\n"
    "a=candidate:1 1 udp 2130706431 127.0.0.1 5000 typ host\r\n"
    "a=end-of-candidates\r\n"
    "a=mid:0\r\n"
)


async def receive(sock):
    return await asyncio.wait_for(asyncio.get_running_loop().sock_recvfrom(sock, 2048), 10)


@asynccontextmanager
async def relayed(*links):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as client,
        socket.socket(type=socket.SOCK_DGRAM) as server,
    ):
        for sock in client, server:
            sock.bind((LOOPBACK, 0))
            sock.setblocking(False)
        async with udp_relay(*links) as relay:
            client.connect(*candidates(relay.route(point_at(SDP, server.getsockname()))))
            yield client, relay, server


def test_a_link_loses_and_delays_as_told_and_the_same_for_a_seed():
    def transits(seed):
        random = Random(seed)
        return [Link(100, 40, 0.1).transit_s(random) for _ in range(5000)]

    arrived = [transit for transit in transits(1) if transit is not None]
    assert len(arrived) == pytest.approx(4500, abs=80)
    assert (min(arrived), max(arrived)) == pytest.approx((0.1, 0.14), abs=0.001)
    assert transits(1) == transits(1) != transits(2)


def test_datagrams_cross_both_ways_and_a_rebind_changes_their_source():
    async def run():
        async with relayed() as (client, relay, server):
            client.send(b"one")
            first, old = await receive(server)
            relay.rebind()
            client.send(b"two")
            second, new = await receive(server)
            server.sendto(b"to the old address", old)
            server.sendto(b"to the new one", new)
            assert (first, second) == (b"one", b"two") and old != new
            assert await receive(client) == (b"to the new one", relay.address)

    asyncio.run(run())


def test_a_hook_and_a_blackout_lose_datagrams():
    async def run():
        async with relayed() as (client, relay, server):
            seen = []

            def drop(direction, datagram):
                seen.append((direction, datagram))
                relay.blackout = datagram == b"dark"
                return datagram == b"dropped"

            relay.drop = drop
            for datagram in (sent := [b"dropped", b"dark", b"kept"]):
                client.send(datagram)
            assert (await receive(server))[0] == b"kept"
            assert seen == [("up", datagram) for datagram in sent]

    asyncio.run(run())


def test_jitter_reorders_and_loses_nothing():
    async def run():
        async with relayed(Link(jitter_ms=300)) as (client, _, server):
            for number in range(50):
                client.send(bytes([number]))
            return [(await receive(server))[0][0] for _ in range(50)]

    arrived = asyncio.run(run())
    assert arrived != sorted(arrived) == list(range(50))


def test_the_tcp_relay_holds_back_a_stream_and_its_end():
    data = Random(0).randbytes(300_000)

    async def answer(reader, writer):
        writer.write(await reader.readexactly(len(data)))
        writer.close()

    async def run():
        async with await asyncio.start_server(answer, LOOPBACK, 0) as server:
            port = server.sockets[0].getsockname()[1]
            async with tcp_relay(f"http://{LOOPBACK}:{port}", 50) as url:
                reader, writer = await asyncio.open_connection(LOOPBACK, url.rpartition(":")[2])
                started_s = time.monotonic()
                writer.write(data)
                assert await asyncio.wait_for(reader.read(), 10) == data
                assert time.monotonic() - started_s >= 0.1  # No load can make it sooner.
                writer.close()

    asyncio.run(run())


def test_candidates_are_rewritten_or_removed():
    assert point_at(SDP, ("127.0.0.2", 7)) == SDP.replace("127.0.0.1 5000", "127.0.0.2 7")
    assert without_candidates(SDP) == "m=audio 9 UDP/TLS/RTP/SAVPF 111\r\na=mid:0\r\n"


@pytest.mark.parametrize(
    ("head", "kind"),
    [
        ("0001", "stun"),
        ("16fe", "dtls"),
        ("2e00", "dtls"),
        ("17fe", "sctp"),
        ("2f00", "sctp"),
        ("80ef", "rtp"),
        ("81c9", "rtcp"),
    ],
)
def test_a_datagram_is_known_by_its_head(head, kind):
    assert kind_of(bytes.fromhex(head)) == kind
