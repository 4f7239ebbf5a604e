"""Where a process listens for its link: a Unix socket's path, or HOST:PORT behind TLS."""

import asyncio
import ssl
from pathlib import Path

from antiphon.inference.link.connection import LinkError
from antiphon.inference.link.tls import client_context

CONNECT_TIMEOUT_S = 3

type Address = Path | str


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


async def dial(address: Address, secret: str, protocol: asyncio.Protocol) -> None:
    """Every failure is an `OSError`."""
    loop = asyncio.get_running_loop()
    if isinstance(address, Path):
        await loop.create_unix_connection(lambda: protocol, str(address))
        return
    try:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            host, port = split(address)
            await loop.create_connection(lambda: protocol, host, port, ssl=client_context(secret))
    except ssl.SSLError as error:
        raise LinkError("the peer does not hold the link secret") from error
