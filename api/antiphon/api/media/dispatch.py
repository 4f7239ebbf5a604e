"""The jobs that this process has for api. It does no I/O and reads no clock.

Media only ever writes to api's link, so a frozen api blocks nothing, and its jobs fail in time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from antiphon.api.delegation.jobs import (
    API_LOST,
    Drop,
    Failure,
    News,
    Order,
    Progress,
    Respond,
    Streamed,
    is_last,
)
from antiphon.api.protocol.limits import MAX_REQUEST_BYTES

# Long enough for api to restart.
PATIENCE_S = 10
# api may not start a job this close to when media would give it up.
_MARGIN_S = 1
_TOO_LARGE = Failure("backend_rejected", f"The request is over {MAX_REQUEST_BYTES} bytes.", True)

type Send = Callable[[Order | Drop], None]


@dataclass
class _Job:
    order: Order
    deliver: Callable[[int, News], None]
    since_s: float
    # Whether a new api could do it again, with nothing shown or done twice.
    repeatable: bool = True


class Dispatch:
    def __init__(self) -> None:
        self._jobs: dict[tuple[str, int], _Job] = {}
        # They would break the link, and with it every other session's jobs.
        self._too_large: list[_Job] = []
        self._send: Send | None = None
        self._heard_s = -math.inf

    @property
    def open_jobs(self) -> int:
        return len(self._jobs)

    def submit(
        self, message: Order | Drop, deliver: Callable[[int, News], None], now_s: float
    ) -> None:
        key = message.session_id, message.number
        if isinstance(message, Order):
            job = _Job(message, deliver, now_s)
            if len(msgspec.msgpack.encode(message)) > MAX_REQUEST_BYTES:
                self._too_large.append(job)
            else:
                self._jobs[key] = job
                self._offer(job, now_s)
        elif self._jobs.pop(key, None) and self._send:
            self._send(message)

    def attend(self, send: Send, now_s: float) -> None:
        """api is alive, perhaps on a new link."""
        self._heard_s = now_s
        if send != self._send:
            self.lose(self._send)
            waiting, self._send = list(self._jobs.values()), send
            for job in waiting:
                self._offer(job, now_s)

    def lose(self, send: Send | None) -> None:
        if send is not None and send == self._send:
            self._send = None
            self._give_up(lambda job: not job.repeatable)

    def take(self, progress: Progress) -> None:
        if job := self._jobs.get(key := (progress.session_id, progress.number)):
            job.repeatable &= not isinstance(progress.news, Streamed)
            if is_last(progress.news):
                del self._jobs[key]
            job.deliver(progress.number, progress.news)

    def tick(self, now_s: float) -> None:
        refused, self._too_large = self._too_large, []
        for one in refused:
            one.deliver(one.order.number, _TOO_LARGE)
        if now_s - self._heard_s >= PATIENCE_S:
            self._give_up(lambda job: now_s - job.since_s >= PATIENCE_S)

    def _offer(self, job: _Job, now_s: float) -> None:
        if self._send:
            job.repeatable = not (isinstance(work := job.order.job, Respond) and work.acts)
            self._send(replace(job.order, start_by_s=now_s + PATIENCE_S - _MARGIN_S))

    def _give_up(self, is_lost: Callable[[_Job], bool]) -> None:
        for key in [key for key, job in self._jobs.items() if is_lost(job)]:
            # One job's failure may have ended another.
            if job := self._jobs.pop(key, None):
                if self._send:
                    self._send(Drop(*key))
                job.deliver(key[1], API_LOST)
