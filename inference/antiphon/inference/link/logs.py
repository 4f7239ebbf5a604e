"""How every process logs: as text, or as one JSON object a line."""

import json
import logging
import os
import queue
import re
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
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


class _Unhurried(logging.Handler):
    """Its thread holds no lock of logging's or of `sys.stderr`, for an exit waits on those."""

    def __init__(self) -> None:
        super().__init__()
        self._lines = queue.Queue[bytes](_MOST_UNWRITTEN)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    @override
    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._lines.put_nowait(f"{self.format(record)}\n".encode(errors="backslashreplace"))
        except queue.Full, queue.ShutDown:
            pass
        except Exception:
            self.handleError(record)

    @override
    def close(self) -> None:
        self._lines.shutdown()
        self._writer.join(_LAST_WORDS_S)
        super().close()

    def _write(self) -> None:
        with suppress(OSError, queue.ShutDown):
            while line := self._lines.get():
                while line:
                    line = line[os.write(sys.stderr.fileno(), line) :]


def start_logging(process_id: str, *, never_wait: bool = False) -> None:
    """With `never_wait` another thread writes, so that a full pipe holds up no frame."""
    handler = _Unhurried() if never_wait else logging.StreamHandler()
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
