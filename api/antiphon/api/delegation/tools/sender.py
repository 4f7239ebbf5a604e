"""One POST to an address that a project chose, which is to say one that we cannot trust."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing, suppress
from dataclasses import dataclass

import httpx2

from antiphon.api.delegation.tools.addresses import Address, Reach, literal
from antiphon.api.delegation.tools.limits import MAX_REPLY_BYTES

type Resolver = Callable[[str], Awaitable[Sequence[str]]]

# How long an address gets while the name has others to try.
CONNECT_S = 2

# A look-up cannot be cancelled, and the event loop runs very few at once. So a name whose server
# hangs gets one of these threads, and holds up neither other names nor the backend's.
_LOOK_UPS = ThreadPoolExecutor(64, "names")
_running: dict[str, Future[list[str]]] = {}


class NotAllowed(Exception):
    """The host has no address within reach, so nothing was sent."""


class NotSent(Exception):
    """No connection was made, so nothing was sent."""


class Broken(Exception):
    """The connection failed, perhaps after the request had arrived."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx2.Headers
    # None if it is too large.
    body: bytes | None


async def resolve(host: str) -> list[str]:
    if (look_up := _running.get(host)) is None:
        look_up = _running[host] = _LOOK_UPS.submit(_look_up, host)
        look_up.add_done_callback(lambda _: _running.pop(host))
    return await asyncio.shield(asyncio.wrap_future(look_up))


def _look_up(host: str) -> list[str]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class Sender:
    def __init__(
        self,
        reach: Reach,
        resolver: Resolver = resolve,
        transport: httpx2.AsyncBaseTransport | None = None,
    ) -> None:
        self.reach, self._resolve = reach, resolver
        # A bare transport has no redirects, proxies or cookies. It pools by address, so a kept
        # connection could serve a name that its certificate was never checked against.
        self._transport = transport or httpx2.AsyncHTTPTransport(
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        )

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """The caller sets the deadline."""
        try:
            async with aclosing(await self.open(url, headers, body)) as response:
                return Reply(response.status_code, response.headers, await _read(response))
        except httpx2.TransportError, OSError:
            raise Broken from None

    async def open(self, url: str, headers: Mapping[str, str], body: bytes) -> httpx2.Response:
        """Like `post`, but the caller reads the reply and closes it."""
        target = httpx2.URL(url)
        *others, last = await self._addresses(target.raw_host.decode())
        for address in others:
            with suppress(NotSent):
                return await self._post(target, address, headers, body, CONNECT_S)
        return await self._post(target, last, headers, body, None)

    async def _addresses(self, host: str) -> list[Address]:
        try:
            found = [host] if literal(host) else await self._resolve(host)
        except OSError, UnicodeError:
            raise NotSent("its name does not resolve") from None
        addresses = dict.fromkeys(filter(None, map(literal, found)))
        if not (within := [address for address in addresses if address in self.reach]):
            raise NotAllowed
        return within

    async def _post(
        self,
        target: httpx2.URL,
        address: Address,
        headers: Mapping[str, str],
        body: bytes,
        connect_s: float | None,
    ) -> httpx2.Response:
        request = httpx2.Request(
            "POST",
            target.copy_with(host=str(address)),
            headers={**headers, "Host": target.netloc.decode(), "Accept-Encoding": "identity"},
            content=body,
            extensions={
                "sni_hostname": target.raw_host.decode(),
                "timeout": {"connect": connect_s},
            },
        )
        try:
            response = await self._transport.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            refused = "its certificate is not valid" if "CERTIFICATE" in str(error) else None
            raise NotSent(refused or "it took no connection") from None
        except httpx2.TransportError, OSError:
            raise Broken from None
        response.request = request
        return response


async def _read(response: httpx2.Response) -> bytes | None:
    body = bytearray()
    # Raw, because a compressed reply could expand without bound.
    async for chunk in response.aiter_raw():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            return None
    return bytes(body)
