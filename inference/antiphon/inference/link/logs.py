"""How every process logs: as text, or as one JSON object a line."""

import atexit
import json
import logging
import os
import queue
import re
from contextlib import suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from typing import override

_SESSION_ID = re.compile(r"\blive_[\w-]+")
# Beyond it, new lines are dropped.
_MOST_UNWRITTEN = 10_000
_LAST_WORDS_S = 1


class JsonFormatter(logging.Formatter):
    """Adds the fields in a record's `facts`, and the ID of any session that its message names."""

    def __init__(self, process_id: str) -> None:
        super().__init__()
        self._process_id = process_id

    @override
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": self._process_id,
            "logger": record.name,
            "message": (message := record.getMessage()),
        }
        if session_id := _SESSION_ID.search(message):
            line["session_id"] = session_id[0]
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line | getattr(record, "facts", {}), default=str)


class _Outlet(QueueHandler):
    @override
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self.queue.put_nowait(record)


class _Writer(QueueListener):
    @override
    def stop(self) -> None:
        """Unlike the standard one, it gives up on a reader that is stuck."""
        with suppress(queue.Full):
            self.enqueue_sentinel()
        if self._thread:
            self._thread.join(_LAST_WORDS_S)


def start_logging(process_id: str, *, never_wait: bool = False) -> None:
    """With `never_wait` another thread writes, so that a full pipe holds up no frame."""
    handler: logging.Handler = logging.StreamHandler()
    if never_wait:
        lines = queue.Queue[logging.LogRecord](_MOST_UNWRITTEN)
        writer, handler = _Writer(lines, handler), _Outlet(lines)
        writer.start()
        atexit.register(writer.stop)
    if os.environ.get("ANTIPHON_LOG_FORMAT", "").lower() == "json":
        handler.setFormatter(JsonFormatter(process_id))
    else:
        handler.setFormatter(
            logging.Formatter(f"%(asctime)s {process_id} %(levelname)s %(message)s")
        )
    # Libraries stay at warnings: below that, they log URLs and queries.
    level = logging.getLevelNamesMapping()[
        (os.environ.get("ANTIPHON_LOG_LEVEL") or "warning").upper()
    ]
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING))
    logging.getLogger("antiphon").setLevel(level)
