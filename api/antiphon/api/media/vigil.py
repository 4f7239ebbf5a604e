"""Bounds how long a running session goes without an engine. Time is an argument."""

from antiphon.api.protocol.errors import ServerError
from antiphon.api.protocol.limits import WORKER_WAIT_S
from antiphon.api.protocol.server_events import Info

# Most gaps are over before this, and are not worth an event.
_NOTICE_S = 1


class Vigil:
    def __init__(self) -> None:
        self._since_s: float | None = None
        self._told = False

    def watch(self, has_engine: bool, now_s: float) -> Info | None:
        """Call it on each tick. It raises once the wait has been too long."""
        if has_engine:
            self._since_s, told, self._told = None, self._told, False
            return Info(code="worker_recovered", message="The session goes on.") if told else None
        if self._since_s is None:
            self._since_s = now_s
        if now_s - self._since_s >= WORKER_WAIT_S:
            message = f"The session's worker stopped, and no other took it in {WORKER_WAIT_S} s."
            raise ServerError("worker_lost", message)
        if self._told or now_s - self._since_s < _NOTICE_S:
            return None
        self._told = True
        return Info(
            code="worker_waiting", message="The session's worker stopped. It waits for one."
        )

    def extend(self) -> None:
        """A worker is there, and the session only waits for its turn."""
        self._since_s = None
