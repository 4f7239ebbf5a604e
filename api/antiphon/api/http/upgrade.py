"""Lets a route give a WebSocket's connection away. All use of uvicorn's internals is here."""

from dataclasses import replace
from typing import override

from starlette.websockets import WebSocket
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request

_EXTENSION = "antiphon.upgrade"


class Upgrade(WebSocketsSansIOProtocol):
    """A valid upgrade request that is not answered yet."""

    @override
    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.handshake_complete:
            # The route has not run yet. Whatever the client sends next is for media to read.
            self.transport.pause_reading()
            self.scope["extensions"][_EXTENSION] = {"upgrade": self}

    @staticmethod
    def of(websocket: WebSocket) -> Upgrade:
        upgrade: Upgrade = websocket.scope["extensions"][_EXTENSION]["upgrade"]
        return upgrade

    def descriptor(self) -> int:
        if self.transport.is_closing():
            raise ConnectionError("the client has gone")
        return int(self.transport.get_extra_info("socket").fileno())

    def acceptance(self, subprotocol: str | None) -> bytes:
        response = replace(self.response, headers=self.response.headers.copy())
        if subprotocol:
            response.headers["Sec-WebSocket-Protocol"] = subprotocol
        return bytes(response.serialize())

    def let_go(self) -> None:
        """Closes our descriptor without a word to the client, whose connection lives on."""
        # Otherwise uvicorn would write an HTTP 500 into the call.
        self.handshake_complete = True
        self.transport.abort()
