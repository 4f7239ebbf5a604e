"""The WebSocket shell of a call. It frames and encodes, and bounds what one client can cost."""

import asyncio
import socket
import time
from collections import deque
from collections.abc import Callable
from typing import cast, override

from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side
from websockets.protocol import State as SocketState

from antiphon.api.media.call import Call
from antiphon.api.media.codecs import Encoder
from antiphon.api.media.session import State
from antiphon.api.media.stream import ClientOutput
from antiphon.api.protocol import limits
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.parsing import too_large
from antiphon.api.protocol.server_events import encode_audio_delta

# The CPU time that one client's messages may take per tick. Beyond it, they wait in its socket.
BUDGET_S = 0.002
# Small, so that even a run of empty frames is parsed within the budget.
SLICE_BYTES = 2_048
# Left to itself, the kernel would hide a minute of unread audio.
SEND_BUFFER_BYTES = 64 << 10
CLOSE_TIMEOUT_S = 3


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
    """Runs on a socket whose upgrade request api has read. `response` is the answer to it."""

    def __init__(
        self,
        response: bytes,
        make_call: Callable[[Callable[[list[ClientOutput]], None]], Call],
        registry: dict[str, WebSocket],
    ) -> None:
        self.call = make_call(self._deliver)
        self._response, self._registry = response, registry
        self._framing = _Framing(self._on_too_big)
        self._unparsed = bytearray()
        self._frames: deque[Frame] = deque()
        self._message = bytearray()
        self._binary = False
        self._budget_s = BUDGET_S
        self._encoder: Encoder | None = None
        self._drained_s = time.monotonic()
        self._close_code = CloseCode.NORMAL_CLOSURE
        self._abort_at_s: float | None = None

    @override
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._registry[self.call.session.id] = self
        self._transport.write(self._response)

    @override
    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        self._read()

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        self._registry.pop(self.call.session.id, None)
        self.call.close("connection_lost")

    def after_tick(self, now_s: float) -> None:
        """Renews the budget, and deals with a client that has stopped reading or will not leave."""
        self._budget_s = min(BUDGET_S, self._budget_s + BUDGET_S)
        if self._unparsed or self._frames:
            self._read()
        if not self._transport.get_write_buffer_size():
            self._drained_s = now_s
        if self._abort_at_s is not None and now_s >= self._abort_at_s:
            self._transport.abort()
        elif now_s - self._drained_s > limits.MAX_UNSENT_S:
            self._drop_slow_client()

    def _read(self) -> None:
        started_s = time.thread_time()
        while (
            (self._frames or self._unparsed)
            and self.call.session.state is not State.OPENING
            and time.thread_time() - started_s < self._budget_s
        ):
            if self._frames:
                self._handle(self._frames.popleft())
            else:
                self._framing.receive_data(self._unparsed[:SLICE_BYTES])
                del self._unparsed[:SLICE_BYTES]
                self._frames.extend(cast(list[Frame], self._framing.events_received()))
                if self._framing.parser_exc:
                    self.call.close("connection_lost")
                self._write()
            if self._transport.get_write_buffer_size() > limits.MAX_UNSENT_BYTES:
                self._drop_slow_client()
        self._budget_s -= time.thread_time() - started_s
        if self._frames or self._unparsed:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def _handle(self, frame: Frame) -> None:
        if frame.opcode is Opcode.CLOSE:
            self.call.close("remote_hangup")
        elif frame.opcode not in (Opcode.PING, Opcode.PONG):
            if frame.opcode is not Opcode.CONT:
                self._binary = frame.opcode is Opcode.BINARY
            # One byte over the limit is enough to have the message refused.
            room = limits.MAX_MESSAGE_BYTES + 1 - len(self._message)
            self._message += memoryview(frame.data)[:room]
            if frame.fin:
                message, self._message = bytes(self._message), bytearray()
                if self._binary:
                    reason = "Events are JSON text frames, with audio in base64. This was binary."
                    self.call.report(ProtocolError("invalid_json", reason))
                else:
                    self.call.receive(message)

    def _deliver(self, output: list[ClientOutput]) -> None:
        if self._framing.state is SocketState.OPEN:
            for item in output:
                if isinstance(item, bytes):
                    self._encoder = self._encoder or Encoder(self.call.session.config.audio.format)
                    self._framing.send_text(encode_audio_delta(self._encoder(item)))
                else:
                    self._framing.send_text(item.encode())
        if self.call.session.state is State.CLOSED and self._abort_at_s is None:
            self._abort_at_s = time.monotonic() + CLOSE_TIMEOUT_S
            if self._framing.state is SocketState.OPEN:
                turned_away = self.call.turned_away
                self._framing.send_close(
                    CloseCode.TRY_AGAIN_LATER if turned_away else self._close_code
                )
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
        self.call.close("connection_lost", too_large())

    def _drop_slow_client(self) -> None:
        if self.call.session.state is not State.CLOSED:
            error = ProtocolError("slow_client", "The client stopped reading the server's events.")
            self.call.close("connection_lost", error)
        elif self._transport.get_write_buffer_size() > 2 * limits.MAX_UNSENT_BYTES:
            # Pings are answered even while closing.
            self._transport.abort()


def tune(client: socket.socket) -> None:
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
