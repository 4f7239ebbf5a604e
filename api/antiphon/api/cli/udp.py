"""The media processes' UDP ports, and the addresses that clients are given for them."""

import argparse
import errno
import socket
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from antiphon.api.cli.errors import CommandError

# Each costs the client a check, and the answer a line for every section.
_MOST_INTERFACES = 8


class Advertised(NamedTuple):
    ip: IPv4Address | IPv6Address
    port: int | None


def advertised(text: str) -> Advertised:
    """Reads `IP`, `IPV4:PORT` or `[IPV6]:PORT`."""
    host, port = text.strip(), None
    if "]:" in host or host.count(":") == 1:
        host, _, port = host.rpartition(":")
    try:
        address = Advertised(ip_address(host.strip("[]")), None if port is None else int(port))
    except ValueError:
        raise argparse.ArgumentTypeError(f"'{text}' is not an IP address or IP:PORT") from None
    if address.ip.is_unspecified or not (address.port is None or 0 < address.port < 65_536):
        raise argparse.ArgumentTypeError(f"no client could reach '{text}'")
    return address


def bind_for(args: argparse.Namespace, host: str, index: int) -> socket.socket:
    """The port of the media process of this `index`, given the options of `antiphon serve`."""
    first = args.port if args.udp_port is None else args.udp_port
    # An operator who names an address has opened a firewall for its port.
    chosen = args.udp_port is not None or bool(args.advertise)
    return bind(host, first and first + index, chosen, args.advertise)


def bind(host: str, port: int, chosen: bool, shown: Sequence[Advertised]) -> socket.socket:
    """Binds beside the HTTP `host`. A port that was not `chosen` gives way to a free one."""
    if not all(one.ip.is_loopback for one in shown):
        # HTTP may be on loopback behind a proxy, but media must come straight in.
        host = "::" if any(one.ip.version == 6 for one in shown) else "0.0.0.0"
        # From a wildcard, answers would leave by the interface's primary address, and fail ICE.
        if len({one.ip for one in shown}) == 1 and _is_local(shown[0].ip):
            host = str(shown[0].ip)
    udp = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    if host == "::":
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    try:
        udp.bind((host, port))
    except (OSError, OverflowError) as error:
        udp.close()
        if not chosen and port:
            return bind(host, 0, chosen, shown)
        busy = getattr(error, "errno", None) == errno.EADDRINUSE
        cause = "is in use" if busy else f"cannot be used ({error})"
        raise CommandError(f"UDP port {port} {cause}. Choose another with --udp-port.") from None
    return udp


def _is_local(ip: IPv4Address | IPv6Address) -> bool:
    family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.bind((str(ip), 0))
        return True
    return False


def addresses(udp: socket.socket, index: int, shown: Sequence[Advertised]) -> list[tuple[str, int]]:
    """Where clients reach the media process of this `index`."""
    host, port = udp.getsockname()[:2]
    if shown:
        return [(str(one.ip), one.port + index if one.port else port) for one in shown]
    if not ip_address(host).is_unspecified:
        return [(host, port)]
    from antiphon.api.media.webrtc.parts import get_host_addresses

    interfaces = get_host_addresses(use_ipv4=True, use_ipv6=host == "::")[:_MOST_INTERFACES]
    return [(interface, port) for interface in interfaces or ["127.0.0.1"]]
