"""What api and media must agree on about a peer, without a word between them where they can.

A media process has a random key. Its ICE username fragments name the peer, and their passwords are
signatures, so it can check the first packet of a peer that it has never heard of.
"""

import base64
import hmac
import secrets
import struct
from typing import NamedTuple

from antiphon.inference.link.entries import Record

_UFRAG = struct.Struct("!12sI5s")


class Terms(Record, frozen=True):
    """What an offer settled. Without a data channel, `sctp_port` is 0."""

    fingerprints: dict[str, str]
    payload_type: int
    wants_audio: bool
    sctp_port: int
    max_message_bytes: int
    sctp_init: bytes
    channel_id: int | None


class Numbers(NamedTuple):
    """Our side's random numbers, which every answer to one peer must repeat."""

    ssrc: int
    sctp_tag: int
    sctp_tsn: int
    sdp_id: int


class Identity(Record, frozen=True):
    """One run of a media process: its certificate's SHA-256 fingerprint, and its key."""

    fingerprint: str
    key: bytes

    def password(self, ufrag: str) -> str:
        return base64.b64encode(self._sign("password", ufrag)[:18]).decode()

    def numbers(self, peer_id: str) -> Numbers:
        return Numbers(*(n or 1 for n in struct.unpack_from("!4I", self._sign("numbers", peer_id))))

    def _sign(self, purpose: str, text: str) -> bytes:
        return hmac.digest(self.key, f"{purpose} {text}".encode(), "sha256")


def new_peer_id() -> str:
    return secrets.token_hex(12)


def write_ufrag(peer_id: str, expires_at: int) -> str:
    """Until `expires_at` it is a ticket, and may bring the peer into being. Each one is new."""
    fields = _UFRAG.pack(bytes.fromhex(peer_id), expires_at, secrets.token_bytes(5))
    return base64.b64encode(fields).decode()


def read_ufrag(ufrag: str) -> tuple[str, int]:
    """The peer's ID and the expiry of one whose password was right, and so is ours."""
    peer_id, expires_at, _ = _UFRAG.unpack(base64.b64decode(ufrag))
    return peer_id.hex(), expires_at
