"""The WebSocket shells of a call. They frame and encode, and bound what one client can cost."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable
from typing import cast, override

from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side
from websockets.protocol import State as SocketState

from antiphon.api.fleet.control import Handover
from antiphon.api.media.budget import Budget
from antiphon.api.media.call import Call
from antiphon.api.media.codecs import Encoder
from antiphon.api.media.session import State
from antiphon.api.media.stream import ClientOutput
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError, ServerError, binary_message, slow_client
from antiphon.api.protocol.parsing import too_large
from antiphon.api.protocol.permissions import Via
from antiphon.api.protocol.server_events import CloseReason, ErrorEvent, encode_audio_delta

# Small, so that even a run of empty frames is parsed within the budget.
SLICE_BYTES = 2_048
# Left to itself, the kernel would hide a minute of unread audio.
SEND_BUFFER_BYTES = 64 << 10
# A ping measures the network, past any proxy. One that is never answered costs the client nothing.
PING_INTERVAL_S = 5
_GOODBYES = b"", CloseCode.NORMAL_CLOSURE.to_bytes(2)


class _Framing(Protocol):
    """Gives the session its last word before an oversized message ends the connection."""

    def __init__(self, on_too_big: Callable[[], None]) -> None:
        super().__init__(Side.SERVER, max_size=limits.MAX_SKIPPED_BYTES)
        self._on_too_big = on_too_big

    @override
    def fail(self, code: CloseCode | int, reason: str = "") -> None:
        if code == CloseCode.MESSAGE_TOO_BIG:
            self._on_too_big()
        super().fail(code, reason)


class WebSocket(asyncio.Protocol):
    """Runs on a socket whose upgrade request api has read. `given` has the answer to it.

    `join` is called when the socket is ready, and says whether the call still wants it.
    """

    def __init__(
        self,
        given: Handover,
        call: Call,
        join: Callable[[WebSocket], bool],
        registry: set[WebSocket],
    ) -> None:
        self.caller = given.caller
        self._response, self._call, self._via = given.response, call, given.via
        self._join, self._registry = join, registry
        self._sideband = self if given.via is Via.SIDEBAND else None
        self._framing = _Framing(self._on_too_big)
        self._unparsed = bytearray()
        self._frames: deque[Frame] = deque()
        self._message = bytearray()
        self._binary = False
        self._budget = Budget()
        self._encoder: Encoder | None = None
        self._drained_s = time.monotonic()
        self._close_code = CloseCode.NORMAL_CLOSURE
        self._abort_at_s: float | None = None
        self._pinged_s, self._ping = time.monotonic(), b""
        self._round_trip_s: float | None = None

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._registry.add(self)
        self._transport.write(self._response)
        if not self._join(self):
            self._close_code = CloseCode.POLICY_VIOLATION
            self._close()

    @override
    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        self._read()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._registry.discard(self)
        self.leave("connection_lost")

    def after_tick(self, now_s: float) -> None:
        """Renews the budget, and deals with a client that has stopped reading or will not leave."""
        self._budget.renew()
        if self._unparsed or self._frames:
            self._read()
        if not self._transport.get_write_buffer_size():
            self._drained_s = now_s
        if self._abort_at_s is not None and now_s >= self._abort_at_s:
            self._transport.abort()
        elif now_s - self._drained_s > limits.MAX_UNSENT_S:
            self._drop_slow_client()

    def deliver(self, output: list[ClientOutput]) -> None:
        session = self._call.session
        if self._framing.state is SocketState.OPEN:
            for item in output:
                if isinstance(item, bytes):
                    self._encoder = self._encoder or Encoder(session.config.audio.format)
                    self._framing.send_text(encode_audio_delta(self._encoder(item)))
                else:
                    self._framing.send_text(item.encode())
        if session.state is State.CLOSED:
            if isinstance(session.refusal, ServerError):
                self._close_code = CloseCode.TRY_AGAIN_LATER
            self._close()
        self._write()

    def dismiss(self, error: ProtocolError | None) -> None:
        if error:
            self.deliver([ErrorEvent(error=error.body())])
        # The official SDKs reconnect after this code, which one that was replaced must not.
        if not (error and error.code == "connection_replaced"):
            self._close_code = CloseCode.SERVICE_RESTART
        self._close()

    def take_round_trip_s(self, now_s: float) -> float | None:
        """One that was measured since the last call, which also starts the next when it is due."""
        if now_s - self._pinged_s >= PING_INTERVAL_S and self._framing.state is SocketState.OPEN:
            self._pinged_s, self._ping = time.monotonic(), b"%d" % (1000 * now_s % 1e6)
            self._framing.send_ping(self._ping)
            self._write()
        taken_s, self._round_trip_s = self._round_trip_s, None
        return taken_s

    def reflect(self, message: bytes) -> None:
        if self._framing.state is SocketState.OPEN:
            self._framing.send_text(message)
            self._write()

    def _read(self) -> None:
        with self._budget:
            while (
                (self._frames or self._unparsed)
                and self._call.session.state is not State.OPENING
                and self._budget.lasts
            ):
                if self._frames:
                    self._handle(self._frames.popleft())
                else:
                    self._framing.receive_data(self._unparsed[:SLICE_BYTES])
                    del self._unparsed[:SLICE_BYTES]
                    self._frames.extend(cast(list[Frame], self._framing.events_received()))
                    if self._framing.parser_exc:
                        self.leave("connection_lost")
                    self._write()
                if self._transport.get_write_buffer_size() > limits.MAX_UNSENT_BYTES:
                    self._drop_slow_client()
        if self._frames or self._unparsed:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _handle(self, frame: Frame) -> None:
        if self._abort_at_s is not None:
            return
        if frame.opcode is Opcode.CLOSE:
            # A proxy that goes away or a ping that times out has another code.
            meant = self._call.tether is None or frame.data[:2] in _GOODBYES
            self.leave("remote_hangup" if meant else "connection_lost")
        elif frame.opcode is Opcode.PONG:
            if self._ping and frame.data == self._ping:
                self._round_trip_s, self._ping = time.monotonic() - self._pinged_s, b""
        elif frame.opcode is not Opcode.PING:
            if frame.opcode is not Opcode.CONT:
                self._binary = frame.opcode is Opcode.BINARY
            # One byte over the limit is enough to have the message refused.
            room = limits.MAX_MESSAGE_BYTES + 1 - len(self._message)
            self._message += memoryview(frame.data)[:room]
            if frame.fin:
                message, self._message = bytes(self._message), bytearray()
                if self._binary:
                    self._call.report(binary_message(), self._sideband)
                else:
                    self._call.receive(message, self._via, self._sideband)

    def leave(self, reason: CloseReason, error: ProtocolError | None = None) -> None:
        """The call ends with its own socket unless it can be resumed, and outlives a sideband."""
        if self._call.client is self:
            self._call.lose(reason, error)
        elif self in self._call.sidebands:
            self._call.detach(self)
            if error:
                self._call.report(error, self)
            self._close()

    def _close(self) -> None:
        if self._abort_at_s is None:
            self._abort_at_s = time.monotonic() + limits.CLOSE_TIMEOUT_S
            if self._framing.state is SocketState.OPEN:
                self._framing.send_close(self._close_code)
            self._write()

    def _write(self) -> None:
        chunks = self._framing.data_to_send()
        if not chunks or self._transport.is_closing():
            return
        self._transport.write(b"".join(chunks))
        # An empty chunk asks for a half close. A full one could reset the connection, and cost a
        # client that is still sending our last events.
        if not chunks[-1] and not self._transport.is_closing():
            self._transport.write_eof()

    def _on_too_big(self) -> None:
        self._close_code = CloseCode.MESSAGE_TOO_BIG
        if self._call.client is self:
            self._call.close("connection_lost", too_large())
        else:
            self.leave("connection_lost", too_large())

    def _drop_slow_client(self) -> None:
        if self._abort_at_s is None:
            self.leave("connection_lost", slow_client())
        elif self._transport.get_write_buffer_size() > 2 * limits.MAX_UNSENT_BYTES:
            # Pings are answered even while closing.
            self._transport.abort()


def tune(client: socket.socket) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
