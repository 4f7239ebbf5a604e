"""A worker's long-lived threads."""

import logging
import os
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


def start_vital(name: str, run: Callable[[], None]) -> None:
    """If it fails the worker ends, since its calls would otherwise go on deaf or mute.

    A GPU's faults last as long as the process, too.
    """

    def guarded() -> None:
        try:
            run()
        except Exception:
            log.exception("The %s thread failed", name)
            os._exit(1)

    threading.Thread(target=guarded, name=name, daemon=True).start()
