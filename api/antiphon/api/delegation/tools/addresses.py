"""Where a webhook may go: public addresses, and the networks that the operator allows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

import httpx2

from antiphon.api.protocol.errors import ProtocolError

ALLOW_VARIABLE = "ANTIPHON_WEBHOOK_ALLOW"

type Address = IPv4Address | IPv6Address

# Outside it lie the compatible, translated and site-local forms, which `is_global` lets through.
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# A public address that Azure routes to each machine's own host.
_AZURE_HOST = IPv4Address("168.63.129.16")


def literal(host: str) -> Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def is_public(address: Address) -> bool:
    if isinstance(address, IPv4Address):
        return address.is_global and not address.is_multicast and address != _AZURE_HOST
    if address in _NAT64:
        return is_public(IPv4Address(address.packed[-4:]))
    return address in _GLOBAL_UNICAST and address.is_global


@dataclass(frozen=True)
class Reach:
    allowed: Sequence[IPv4Network | IPv6Network] = ()

    @classmethod
    def from_environment(cls) -> Self:
        networks = os.environ.get(ALLOW_VARIABLE, "").replace(",", " ").split()
        try:
            return cls([ip_network(network) for network in networks])
        except ValueError as error:
            example = "10.1.0.0/16,127.0.0.1"
            raise ValueError(f"{ALLOW_VARIABLE} takes networks like {example}: {error}.") from None

    def __contains__(self, address: Address) -> bool:
        return is_public(address) or any(address in network for network in self.allowed)


def check_address(url: str | None, reach: Reach) -> None:
    # A name is checked at each call instead, since what it resolves to can change.
    address = url and literal(httpx2.URL(url).host)
    if address and address not in reach:
        message = f"'url' is not a public address, and {ALLOW_VARIABLE} does not list it."
        raise ProtocolError("invalid_value", message, "url")
