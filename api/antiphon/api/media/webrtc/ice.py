"""The ICE-lite side of connectivity and consent checks, with SPED's DTLS inside them."""

import hmac
import struct
import zlib
from collections import deque
from typing import NamedTuple

from antiphon.api.media.webrtc.parts import SPED_ACKS, SPED_DATA, stun
from antiphon.api.media.webrtc.terms import Identity, read_ufrag

type Address = tuple[str, int] | tuple[str, int, int, int]

_BINDING_REQUEST = b"\x00\x01"
_ATTRIBUTE_HEADER = struct.Struct("!HH")
_USERNAME, _INTEGRITY = 0x0006, 0x0008
_MOST_ATTRIBUTES = 16
# Some 40 minutes of a browser's consent checks.
_REMEMBERED_CHECKS = 1_024
_SPED_ACKS = 4


class Check(NamedTuple):
    """A binding request that was signed with one of our passwords."""

    message: stun.Message
    size_bytes: int
    password: bytes
    peer_id: str
    ticket_expires_at: int

    @property
    def nominates(self) -> bool:
        return "USE-CANDIDATE" in self.message.attributes


def read_check(datagram: bytes, identity: Identity) -> Check | None:
    """The signature comes first, because a stranger's message can be made slow to parse."""
    if not datagram.startswith(_BINDING_REQUEST):
        return None
    ufrag, at = "", stun.HEADER_LENGTH
    for _ in range(_MOST_ATTRIBUTES):
        if at + 4 > len(datagram):
            break
        kind, size = _ATTRIBUTE_HEADER.unpack_from(datagram, at)
        value = datagram[at + 4 : at + 4 + size]
        if kind == _USERNAME:
            ufrag = value.partition(b":")[0].decode("latin-1")
        elif kind == _INTEGRITY:
            password = identity.password(ufrag).encode()
            if not hmac.compare_digest(value, stun.message_integrity(datagram[:at], password)):
                break
            try:
                message = stun.parse_message(datagram)
            except ValueError:
                break
            return Check(message, len(datagram), password, *read_ufrag(ufrag))
        at += 4 + size + -size % 4
    return None


class Responder:
    """Answers one peer's checks. Without `sped`, it acts as if it knew nothing of that."""

    def __init__(self, sped: bool = True) -> None:
        self._sped = sped
        self._sources: dict[bytes, Address] = {}
        self._sped_acks: deque[bytes] = deque(maxlen=_SPED_ACKS)

    def first_source(self, check: Check) -> Address | None:
        """Where this very check has come from before."""
        return self._sources.get(check.message.transaction_id)

    def take(self, check: Check, source: Address) -> bytes:
        """Remembers a new check, and returns the DTLS datagram in it if that is new too."""
        self._sources[check.message.transaction_id] = source
        if len(self._sources) > _REMEMBERED_CHECKS:
            del self._sources[next(iter(self._sources))]
        datagram: bytes = check.message.attributes.get(SPED_DATA, b"") if self._sped else b""
        if not datagram or (ack := zlib.crc32(datagram).to_bytes(4)) in self._sped_acks:
            return b""
        self._sped_acks.append(ack)
        return datagram

    def answer(self, check: Check, source: Address, handshaking: bool) -> bytes:
        """No bytes, where the answer would be larger than the check."""
        asked = check.message.attributes if self._sped else {}
        host = source[0].removeprefix("::ffff:").partition("%")[0]
        attributes: dict[str, object] = {"XOR-MAPPED-ADDRESS": (host, source[1])}
        # A lite agent may send its own flights as plain DTLS, which is as fast.
        if asked.get(SPED_DATA) or (handshaking and (SPED_DATA in asked or SPED_ACKS in asked)):
            attributes[SPED_ACKS] = b"".join(self._sped_acks)
        response = stun.Message(
            stun.Method.BINDING, stun.Class.RESPONSE, check.message.transaction_id, attributes
        )
        response.add_message_integrity(check.password)
        datagram = bytes(response)
        return datagram if len(datagram) <= check.size_bytes else b""
