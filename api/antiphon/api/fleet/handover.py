"""Passes a client's socket from api to media, over a Unix connection of its own.

Media closes that connection once it holds the socket, and only then does api let go.
"""

import asyncio
import logging
import os
import socket
from collections.abc import Callable, Coroutine
from pathlib import Path

import msgspec

from antiphon.api.fleet.control import ANSWER_TIMEOUT_S
from antiphon.api.protocol.limits import MAX_CONNECTIONS
from antiphon.inference.link.entries import Record

log = logging.getLogger(__name__)

_TAKEN, _DECLINED = b"+", b"-"


class Declined(ConnectionError):
    """The media process has no time for a new call."""


async def give(path: Path, descriptor: int, handover: Record) -> None:
    """Raises `OSError` if media did not take it. The caller's `descriptor` stays open."""
    loop = asyncio.get_running_loop()
    # The client may leave while we connect, and its descriptor's number go to another client.
    with socket.socket(fileno=os.dup(descriptor)) as client, socket.socket(socket.AF_UNIX) as line:
        line.setblocking(False)
        async with asyncio.timeout(ANSWER_TIMEOUT_S):
            await loop.sock_connect(line, str(path))
            socket.send_fds(line, [msgspec.msgpack.encode(handover)], [client.fileno()])
            if (answer := await loop.sock_recv(line, 1)) == _DECLINED:
                raise Declined
            if answer != _TAKEN:
                raise ConnectionError("the media process did not take the socket")


async def accept(path: Path, adopt: Callable[[socket.socket], Coroutine[None, None, None]]) -> None:
    """Runs `adopt` for each connection that api makes to `path`."""
    path.unlink(missing_ok=True)  # noqa: ASYNC240
    with socket.socket(socket.AF_UNIX) as listener:
        listener.setblocking(False)
        listener.bind(str(path))
        listener.listen(MAX_CONNECTIONS)
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    line, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError as error:
                    log.warning("Cannot take a connection: %s", error)
                    await asyncio.sleep(1)
                else:
                    tasks.create_task(adopt(line))


async def take[R: Record](
    line: socket.socket, kind: type[R], wanted: Callable[[R], bool]
) -> tuple[socket.socket, R]:
    """Reads one handover from a connection that api made. Raises `OSError` if none comes."""
    loop = asyncio.get_running_loop()
    with line:
        readable = asyncio.Event()
        loop.add_reader(line, readable.set)
        try:
            # No time limit: api may be frozen between its two steps, and its death wakes us.
            await readable.wait()
        finally:
            loop.remove_reader(line)
        message, descriptors, _, _ = socket.recv_fds(line, 1 << 16, 1)
        if not descriptors:
            raise ConnectionError("no socket came")
        client = socket.socket(fileno=descriptors[0])
        try:
            client.set_inheritable(False)
            if not wanted(given := msgspec.msgpack.decode(message, type=kind)):
                line.send(_DECLINED)
                raise Declined
            line.send(_TAKEN)
        except OSError:
            # api answers the client itself, or gave up waiting and has done so.
            client.close()
            raise
        return client, given
