"""What the media processes' reports say about room for one more session."""

from collections.abc import Collection

from antiphon.api.fleet.control import Report


def has_room(reports: Collection[Report], model: str) -> bool:
    """Whether some media process could open `model` now. Workers' slots are shared among them."""

    def in_use(worker_id: str) -> int:
        return sum(report.workers[worker_id].sessions.get(model, 0) for report in reports)

    return any(
        in_use(worker_id) < worker.capacity.get(model, 0)
        for report in reports
        if report.accepting
        for worker_id, worker in report.workers.items()
    )
