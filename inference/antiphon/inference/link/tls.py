"""TLS 1.3 between machines, keyed by the link secret, so that a fleet needs no certificates."""

import hmac
import ssl
from functools import cache

_IDENTITY = "antiphon"


def _key(secret: str) -> bytes:
    return hmac.digest(secret.encode(), b"tls", "sha256")


@cache
def client_context(secret: str) -> ssl.SSLContext:
    # It still demands a trusted certificate, and trusts none. So only the key can vouch for a peer.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.minimum_version = False, ssl.TLSVersion.TLSv1_3
    context.set_psk_client_callback(lambda hint: (_IDENTITY, _key(secret)))
    return context


def server_context(secret: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version, context.num_tickets = ssl.TLSVersion.TLSv1_3, 0
    context.set_psk_server_callback(lambda identity: _key(secret))
    return context
