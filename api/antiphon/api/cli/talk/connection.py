"""A client's end of one GPT-Live session."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import pybase64
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

START_TIMEOUT_S = 30
CLOSE_TIMEOUT_S = 3
DECLINED = "Sorry, I can't look that up or do that in this call."
_SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}

type Event = dict[str, Any]


class CallError(Exception):
    """The call did not start, or broke off. The message is one line that names the cause."""


def session_url(url: str) -> str:
    """Takes a server's address, its `/v1` base URL or the whole WebSocket URL."""
    parts = urlsplit(url)
    if parts.scheme not in _SCHEMES or not parts.hostname:
        raise ValueError("expected a URL such as http://127.0.0.1:8000/v1")
    base = parts.path.rstrip("/").removesuffix("/live/sessions") or "/v1"
    return parts._replace(scheme=_SCHEMES[parts.scheme], path=f"{base}/live/sessions").geturl()


def error_message(event: Event) -> str:
    return str(event["error"]["message"])


@dataclass(frozen=True, slots=True)
class Connection:
    """A started session. `session` is the configuration as the server resolved it."""

    socket: ClientConnection
    session: Event

    async def send(self, event: Mapping[str, Any]) -> None:
        # The reader reports a lost connection, after the events that explain it.
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps(event))

    async def send_audio(self, audio: bytes) -> None:
        encoded = pybase64.b64encode_as_string(audio)
        await self.send({"type": "session.input_audio.append", "audio": encoded})

    async def decline(self, event: Event) -> None:
        """Answers at once if the event hands this client a task, so that nobody waits for it."""
        if (
            event["type"] == "session.delegation.created"
            and event["delegation"]["target"] == "client"
        ):
            reply = {"content": DECLINED, "delegation_id": event["delegation"]["id"]}
            await self.send({"type": "session.commentary.append"} | reply)

    async def events(self) -> AsyncIterator[Event | bytes]:
        """Yields output audio as bytes and all else as events, up to `session.closed`."""
        while True:
            event = await _receive(self.socket)
            if event["type"] == "session.output_audio.delta":
                yield pybase64.b64decode(event["delta"])
                continue
            yield event
            if event["type"] == "session.closed":
                return

    async def hang_up(self, reader: asyncio.Task[None]) -> None:
        """Asks to close, and gives the task that reads `events` a moment to see the last one."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_TIMEOUT_S):
                    await self.send({"type": "session.close"})
                    await reader
        finally:
            reader.cancel()


@asynccontextmanager
async def open_session(
    url: str, key: str | None, config: Mapping[str, Any]
) -> AsyncIterator[Connection]:
    """Connects and starts a session, or raises `CallError`."""
    async with await _connect(url, key) as socket:
        await Connection(socket, {}).send({"type": "session.start", "session": config})
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                while (event := await _receive(socket))["type"] != "session.started":
                    if event["type"] == "error":
                        raise CallError(f"the server refused the session: {error_message(event)}")
        except TimeoutError:
            raise CallError(f"the server started no session in {START_TIMEOUT_S} s") from None
        yield Connection(socket, event["session"])


async def _connect(url: str, key: str | None) -> ClientConnection:
    try:
        return await connect(
            session_url(url),
            additional_headers={"Authorization": f"Bearer {key}"} if key else None,
            compression=None,
            proxy=None if urlsplit(url).hostname in _LOOPBACK else True,
            close_timeout=1,
        )
    except InvalidStatus as error:
        reason = f"HTTP {error.response.status_code}"
        with suppress(ValueError, LookupError, TypeError):
            reason = f"{error_message(json.loads(error.response.body))} ({reason})"
        raise CallError(f"{url} refused the connection: {reason}") from None
    except (OSError, ValueError, WebSocketException) as error:
        raise CallError(f"cannot connect to {url}: {error}") from None


async def _receive(socket: ClientConnection) -> Event:
    try:
        event = json.loads(await socket.recv())
    except ConnectionClosed as error:
        raise CallError(f"the connection was lost: {error}") from None
    except ValueError:
        event = None
    if not isinstance(event, dict) or "type" not in event:
        raise CallError("the server sent a message that is not a GPT-Live event")
    return event
