"""The server speaks plain HTTP, so it leaves loopback only when the operator says why it may."""

import socket
from ipaddress import ip_address

from antiphon.api.configuration.declared import SETTINGS
from antiphon.api.configuration.environment import text_of

_TLS = SETTINGS["tls"]


def is_loopback(host: str) -> bool:
    """An empty host is every interface, and a name counts only if all its addresses do."""
    try:
        return all(ip_address(found[4][0]).is_loopback for found in socket.getaddrinfo(host, None))
    except OSError, UnicodeError:
        return False


def fault(host: str) -> str | None:
    if text_of(_TLS) or is_loopback(host):
        return None
    return (
        f"--host '{host}' is not loopback, and keys and audio would cross the network unencrypted. "
        f"Set {_TLS.variable}=proxy if a proxy in front ends TLS, "
        f"or {_TLS.variable}=none to serve plain HTTP on a network that you trust."
    )


def warning(host: str) -> str | None:
    if text_of(_TLS).lower() == "none" and not is_loopback(host):
        return f"{_TLS.variable} is none, so keys and audio cross the network unencrypted."
    return None
