"""Joins a source of audio, a session, and the places where the answer goes."""

import asyncio
import os
import shutil
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack

from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.local import local_server
from antiphon.api.cli.talk import devices
from antiphon.api.cli.talk.audio import AudioFileError, read_audio
from antiphon.api.cli.talk.captions import Captions, printable
from antiphon.api.cli.talk.connection import (
    CallError,
    Connection,
    Event,
    error_message,
    open_session,
)
from antiphon.api.cli.talk.files import FileCaller, check_output, recording
from antiphon.api.cli.talk.timing import Clock

_SPEAKERS = {
    "session.input_transcript.delta": "You",
    "session.output_transcript.delta": "Assistant",
}

type Sink = Callable[[bytes], None]


def talk(args: Namespace) -> int:
    try:
        asyncio.run(_talk(args))
    except (CallError, AudioFileError) as error:
        raise CommandError(printable(str(error))) from None
    except KeyboardInterrupt:
        return 130
    return 0


async def _talk(args: Namespace) -> None:
    with ExitStack() as stack:
        # Whatever can fail on this machine does so before the call starts.
        sinks: list[Sink] = []
        caller = None
        if args.output:
            check_output(args.output, args.input)
        if args.input:
            caller = FileCaller(read_audio(args.input))
            source = caller.frames()
            sinks.append(caller.listen)
        else:
            source = stack.enter_context(devices.microphone())
        if not (args.input and args.output):
            sinks.append(stack.enter_context(devices.speaker()))
        async with open_session(*_server(args), _config(args)) as connection:
            if args.output:
                sinks.append(stack.enter_context(recording(args.output)))
            if not args.input:
                print("Connected. Speak when you like; Ctrl-C hangs up.", file=sys.stderr)
            await _converse(connection, source, sinks, caller)


def _server(args: Namespace) -> tuple[str, str | None]:
    if args.url:
        return args.url, args.key or os.environ.get("ANTIPHON_API_KEY")
    server = local_server()
    return server.base_url, args.key or server.key


def _config(args: Namespace) -> Event:
    config: Event = {"model": args.model}
    if args.instructions:
        config["instructions"] = args.instructions
    if args.voice:
        config["audio"] = {"output": {"voice": args.voice}}
    if args.backend_model:
        config["delegation"] = {"type": "responses", "responses": {"model": args.backend_model}}
    return config


async def _converse(
    connection: Connection,
    source: AsyncIterator[bytes],
    sinks: list[Sink],
    caller: FileCaller | None,
) -> None:
    clock = Clock()
    captions = Captions(sys.stdout, shutil.get_terminal_size().columns)

    async def speak() -> None:
        async for frame in source:
            await connection.send_audio(frame)
            captions.tick(clock.now_ms)

    async def listen() -> None:
        async for item in connection.events():
            if isinstance(item, bytes):
                for sink in sinks:
                    sink(item)
                continue
            await connection.decline(item)
            if caller:
                caller.follow(item)
            if item["type"] in _SPEAKERS:
                captions.add(_SPEAKERS[item["type"]], item["delta"], clock.now_ms)
            elif item["type"] == "error":
                captions.finish()
                print(f"Error: {printable(error_message(item))}", file=sys.stderr)
            elif item["type"] == "session.closed" and not speaking.done():
                raise CallError(f"the server ended the call: {item['reason']}")

    speaking, listening = asyncio.create_task(speak()), asyncio.create_task(listen())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, speaking.cancel)
    try:
        await asyncio.wait([speaking, listening], return_when=asyncio.FIRST_COMPLETED)
        speaking.cancel()
        await asyncio.wait([speaking])
        await connection.hang_up(listening)
        if not speaking.cancelled():
            speaking.result()
    finally:
        captions.finish()
