"""The media program, which `antiphon serve` starts with its ID and its UDP socket's descriptor."""

import asyncio
import gc
import socket
import sys

import uvloop

from antiphon.api.fleet.child import on_stop, start_logging
from antiphon.api.fleet.roster import read_roster
from antiphon.api.media.codecs import G711_CODECS, g711_tables
from antiphon.api.media.server import MediaServer


async def main(media_id: str, udp: socket.socket) -> None:
    stop = asyncio.Event()
    on_stop(terminated=stop.set, orphaned=stop.set)
    await MediaServer(media_id, read_roster(), udp).run(stop)


if __name__ == "__main__":
    start_logging(sys.argv[1], never_wait=True)
    # Neither building these nor a full collection over the loaded libraries fits in a frame.
    for codec in G711_CODECS.values():
        g711_tables(codec)
    gc.freeze()
    uvloop.run(main(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))))
