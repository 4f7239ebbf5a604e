"""Which workers may be given a session, and whether one of them has room."""

from collections.abc import Collection
from typing import Protocol

from antiphon.api.fleet.control import Report
from antiphon.inference.link.messages import DUTIES, Duty


class _Worker(Protocol):
    @property
    def duty(self) -> Duty: ...


class _Candidate(_Worker, Protocol):
    distance: int

    @property
    def frozen(self) -> bool: ...
    @property
    def is_remote(self) -> bool: ...
    def load(self, model: str) -> int: ...
    def looks_full(self, model: str) -> bool: ...


def on_duty[Worker: _Worker](able: Collection[Worker]) -> list[Worker]:
    """One that an operator has drained is used only if there is no other, not even a full one."""
    best = min((worker.duty for worker in able), key=DUTIES.index, default=None)
    return [worker for worker in able if worker.duty == best]


def best[Worker: _Candidate](
    able: Collection[Worker], model: str, refused: Collection[Worker], own: Worker | None
) -> Worker | None:
    """The least busy worker of the nearest region that has room. A renewal prefers its `own`.

    Other gateways fill the same slots, so a worker has the last word, and may refuse. After one
    refusal, no more time is spent on a fleet's workers that look full.
    """
    full = {one for one in able if one.is_remote and one is not own and one.looks_full(model)}
    return min(
        (one for one in on_duty(able) if one not in refused and not (refused and one in full)),
        key=lambda one: (one.frozen, one is not own, one in full, one.distance, one.load(model)),
        default=None,
    )


def has_room(reports: Collection[Report], model: str, apart_from: str | None = None) -> bool:
    """Whether some media process could open `model` now. Workers' slots are shared among them.

    A session that is moved `apart_from` a worker is not given to another that is draining.
    """

    def in_use(worker_id: str) -> int:
        shares = [report.workers[worker_id] for report in reports if worker_id in report.workers]
        seen = max(one.sessions.get(model, 0) + one.elsewhere.get(model, 0) for one in shares)
        return max(seen, sum(one.sessions.get(model, 0) for one in shares))

    for report in (report for report in reports if report.accepting and not report.strain):
        able = {
            worker_id: worker
            for worker_id, worker in report.workers.items()
            if model in worker.capacity and model not in worker.closed and worker_id != apart_from
            if worker.listed and not (apart_from and worker.duty == "draining")
        }
        chosen = on_duty(able.values())
        if any(one in chosen and in_use(key) < one.capacity[model] for key, one in able.items()):
            return True
    return False
