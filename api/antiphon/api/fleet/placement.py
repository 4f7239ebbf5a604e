"""Which workers may be given a session, and whether one of them has room."""

from collections.abc import Collection
from typing import Protocol

from antiphon.api.fleet.control import Report
from antiphon.inference.link.messages import DUTIES, Duty


class _Worker(Protocol):
    @property
    def duty(self) -> Duty: ...


def on_duty[Worker: _Worker](able: Collection[Worker]) -> list[Worker]:
    """One that an operator has drained is used only if there is no other, not even a full one."""
    best = min((worker.duty for worker in able), key=DUTIES.index, default=None)
    return [worker for worker in able if worker.duty == best]


def has_room(reports: Collection[Report], model: str, apart_from: str | None = None) -> bool:
    """Whether some media process could open `model` now. Workers' slots are shared among them.

    A session that is moved `apart_from` a worker is not given to another that is draining.
    """

    def in_use(worker_id: str) -> int:
        return sum(report.workers[worker_id].sessions.get(model, 0) for report in reports)

    for report in (report for report in reports if report.accepting and not report.strain):
        able = {
            worker_id: worker
            for worker_id, worker in report.workers.items()
            if model in worker.capacity and model not in worker.closed and worker_id != apart_from
            if not (apart_from and worker.duty == "draining")
        }
        chosen = on_duty(able.values())
        if any(one in chosen and in_use(key) < one.capacity[model] for key, one in able.items()):
            return True
    return False
