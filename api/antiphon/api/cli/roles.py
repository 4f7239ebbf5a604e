"""What `antiphon gateway` and `antiphon worker` share."""

import argparse
import os
import re
import socket
from contextlib import suppress
from ipaddress import IPv6Address, ip_address

from antiphon.api import settings
from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.serve import label, whole_number
from antiphon.api.fleet import addresses
from antiphon.inference.link.connection import SECRET_VARIABLE

MIN_SECRET_CHARS = 32
STOP_GRACE_S = 600
_ADDRESS = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(:(?P<port>[0-9]{1,5}))?")


def add_arguments(parser: argparse.ArgumentParser, default_id: str) -> None:
    add = parser.add_argument
    add("--id", type=label, help=f"unique in the fleet (default: {default_id})")
    add(
        "--address",
        type=_address,
        metavar="HOST[:PORT]",
        help="where the rest of the fleet reaches this process (default: --host)",
    )
    add(
        "--stop-grace",
        type=whole_number(0, 86_400),
        default=STOP_GRACE_S,
        metavar="SECONDS",
        help="how long calls may stay after SIGTERM (default: %(default)s)",
    )


def link_secret() -> str:
    if len(secret := os.environ.get(SECRET_VARIABLE, "").strip()) < MIN_SECRET_CHARS:
        raise CommandError(
            f"{SECRET_VARIABLE} needs at least {MIN_SECRET_CHARS} random characters, the same on "
            "every gateway and worker. Make one with: openssl rand -hex 32"
        )
    return secret


def need_database() -> None:
    if not settings.database_url():
        raise CommandError("Set ANTIPHON_DATABASE_URL to the PostgreSQL database of the fleet.")


def own_address(given: str | None, listener: socket.socket) -> str:
    """What goes into the lease."""
    host, port = listener.getsockname()[:2]
    if given:
        return given if port_of(given) else addresses.join(host_of(given), port)
    if is_wildcard(host):
        raise CommandError(f"No other machine can connect to {host}. Give this one's --address.")
    return addresses.join(host, port)


def host_of(address: str) -> str:
    return (address.rpartition(":")[0] if port_of(address) else address).strip("[]")


def port_of(address: str) -> int | None:
    found = _ADDRESS.fullmatch(address)
    return int(found["port"]) if found and found["port"] else None


def is_wildcard(host: str) -> bool:
    try:
        return ip_address(host).is_unspecified
    except ValueError:
        return not host


def _address(text: str) -> str:
    with suppress(ValueError):
        text = f"[{IPv6Address(text := text.strip())}]"
    port = port_of(text)
    is_valid = _ADDRESS.fullmatch(text) and (port is None or 0 < port < 65_536)
    if not is_valid or is_wildcard(host_of(text)):
        raise argparse.ArgumentTypeError(f"'{text}' is not a HOST or HOST:PORT to connect to")
    return text
