"""What the api and media programs share as children of `antiphon serve`."""

import asyncio
import signal
import sys
from collections.abc import Callable

from antiphon.inference.link.logs import start_logging as start_logging


def on_stop(*, terminated: Callable[[], object], orphaned: Callable[[], object]) -> None:
    """Standard input is a pipe from the supervisor, so it ends however the supervisor does."""
    loop = asyncio.get_running_loop()

    def input_ended() -> None:
        loop.remove_reader(sys.stdin)
        orphaned()

    loop.add_reader(sys.stdin, input_ended)
    loop.add_signal_handler(signal.SIGTERM, terminated)
