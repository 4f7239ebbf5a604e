"""An agent's line to the test, in place of a room: audio on its input, and JSON lines out."""

import asyncio
import base64
import json
import sys
from contextlib import suppress

RATE_HZ = 24_000
FRAME_BYTES = 960
INSTRUCTIONS = "You answer the phone for a bookshop. Keep your answers to one short sentence."
GREETING = "Greet the caller and ask how you can help."


def report(kind, **fields):
    print(json.dumps({"type": kind, **fields}), flush=True)


def play(pcm):
    report("audio", pcm=base64.b64encode(pcm).decode())


async def microphone():
    """Ends when the caller hangs up."""
    reader = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    with suppress(asyncio.IncompleteReadError):
        while True:
            yield await reader.readexactly(FRAME_BYTES)


def look_up(number):
    report("tool", number=number)
    return {"arrives": "Friday"}
