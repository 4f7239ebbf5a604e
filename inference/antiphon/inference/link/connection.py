"""Length-prefixed MessagePack over a stream socket, with a versioned, authenticated opening.

Each end sends its version and a nonce, then proves that it holds the secret by signing the other's
nonce and its own side. The secret never crosses the socket.
"""

import asyncio
import hmac
import secrets
import struct
from collections.abc import Callable
from typing import Any, Literal, cast, override

import msgspec

LINK_VERSION = 4
SECRET_VARIABLE = "ANTIPHON_LINK_SECRET"
MAX_MESSAGE_BYTES = 16 << 20
# A peer that leaves this much unread is frozen, and is dropped.
MAX_UNSENT_BYTES = 32 << 20
HANDSHAKE_TIMEOUT_S = 5

_LENGTH = struct.Struct("!I")
_GREETING = struct.Struct("!4sH16s")
_MAGIC = b"ANTI"
_PROOF_BYTES = 32

type Side = Literal["connector", "listener"]


class LinkError(ConnectionError):
    """The peer is not one that we can talk to."""


class Connection[Incoming](asyncio.Protocol):
    """One end of a link. Callbacks run on the event loop; `send` never blocks.

    `on_ready` follows the handshake. `on_close` runs exactly once, with the cause of a fault.
    """

    def __init__(
        self,
        side: Side,
        secret: str,
        incoming: Any,
        *,
        on_message: Callable[[Incoming], None],
        on_close: Callable[[Exception | None], None],
        on_ready: Callable[[], None] = lambda: None,
    ) -> None:
        self._side = side
        self._secret = secret.encode()
        self._decoder = msgspec.msgpack.Decoder(incoming)
        self._on_message, self._on_close, self._on_ready = on_message, on_close, on_ready
        self._nonce = secrets.token_bytes(16)
        self._received = bytearray()
        self._read = self._read_greeting
        self._fault: Exception | None = None

    def send(self, message: msgspec.Struct) -> None:
        """Queues a message. Call it only after `on_ready`."""
        if self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.abort(LinkError("the peer stopped reading"))
            return
        body = msgspec.msgpack.encode(message)
        self._transport.write(_LENGTH.pack(len(body)) + body)

    def close(self) -> None:
        self._transport.close()

    def abort(self, fault: Exception) -> None:
        """Closes without waiting for the peer to read what is unsent."""
        self._fault = fault
        self._transport.abort()

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.write(_GREETING.pack(_MAGIC, LINK_VERSION, self._nonce))
        self._timeout = asyncio.get_running_loop().call_later(
            HANDSHAKE_TIMEOUT_S, self.abort, LinkError("the peer did not finish the handshake")
        )

    @override
    def data_received(self, data: bytes) -> None:
        self._received += data
        try:
            while not self._transport.is_closing() and self._read():
                pass
        except (LinkError, msgspec.DecodeError) as error:
            self.abort(error)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._timeout.cancel()
        self._on_close(self._fault or exc)

    def _take(self, count: int) -> bytearray | None:
        if len(self._received) < count:
            return None
        taken = self._received[:count]
        del self._received[:count]
        return taken

    def _proof(self, side: Side, nonce: bytes) -> bytes:
        return hmac.digest(self._secret, side.encode() + nonce, "sha256")

    def _read_greeting(self) -> bool:
        if (greeting := self._take(_GREETING.size)) is None:
            return False
        magic, version, nonce = _GREETING.unpack(greeting)
        if magic != _MAGIC:
            raise LinkError("the peer does not speak the link protocol")
        if version != LINK_VERSION:
            raise LinkError(f"the peer speaks link version {version}, not {LINK_VERSION}")
        self._transport.write(self._proof(self._side, nonce))
        self._read = self._read_proof
        return True

    def _read_proof(self) -> bool:
        if (proof := self._take(_PROOF_BYTES)) is None:
            return False
        other: Side = "listener" if self._side == "connector" else "connector"
        if not hmac.compare_digest(proof, self._proof(other, self._nonce)):
            raise LinkError("the peer does not hold the link secret")
        self._timeout.cancel()
        self._read = self._read_message
        self._on_ready()
        return True

    def _read_message(self) -> bool:
        if len(self._received) < _LENGTH.size:
            return False
        (length,) = _LENGTH.unpack_from(self._received)
        if length > MAX_MESSAGE_BYTES:
            raise LinkError(f"a message of {length} bytes is over the limit")
        if (message := self._take(_LENGTH.size + length)) is None:
            return False
        self._on_message(self._decoder.decode(memoryview(message)[_LENGTH.size :]))
        return True
