"""Which versions of an engine have healthy workers, and which one is pinned."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.fleet import leases
from antiphon.api.fleet.rollout import switches, trials
from antiphon.api.fleet.rollout.orders import Orders
from antiphon.api.fleet.rollout.requests import engine_named
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database
from antiphon.api.store.rollout_tables import PinRow, RolloutRow, ShadowRow


def healthy(db: Session, engine: str) -> set[str]:
    """Those of workers that hold a lease, are not draining, and are not switched off."""
    orders = Orders(switches.read(db))
    return {
        worker.version
        for worker in leases.usable_workers(db)
        if engine in worker.capacity and worker.duty == "serving"
        if not orders.stops(engine, worker.version, worker.id, worker.region)
    }


def need_healthy(db: Session, engine: str, version: str) -> None:
    if version not in (versions := healthy(db, engine)):
        there = f"Healthy versions: {', '.join(sorted(versions))}." if versions else "None does."
        message = f"No healthy worker runs '{engine}' at version '{excerpt(version)}'. {there}"
        raise ProtocolError("invalid_value", message, "version")


def refuse_if_shadowing(db: Session, version: str) -> None:
    for run in trials.live(db, ShadowRow):
        if run.version == version:
            raise trials.conflict(
                f"Version '{version}' runs the shadows of {run.id}. Stop that first."
            )


def refuse_if_ramping(db: Session, engine: str) -> None:
    for row in trials.live(db, RolloutRow):
        if row.engine == engine:
            raise trials.conflict(f"'{engine}' is being ramped by {row.id}. End that first.")


def baseline(db: Session, actor: str, engine: str, candidate: str) -> PinRow:
    """If none is pinned, it pins the one version that there is besides the candidate."""
    if row := db.get(PinRow, engine):
        return row
    others = healthy(db, engine) - {run.version for run in trials.live(db, ShadowRow)} - {candidate}
    if not others:
        raise trials.conflict(
            f"No version of '{engine}' but '{candidate}' has a healthy worker, so there is no "
            "baseline. Give the candidate's workers a version of their own."
        )
    if len(others) > 1:
        raise trials.conflict(
            f"'{engine}' runs at {', '.join(sorted(others))}. Pin the one that is the baseline."
        )
    return _pin(db, actor, engine, others.pop())


def pin(database: Database, actor: str, name: str, version: str) -> dict[str, Any]:
    with database.begin() as db:
        trials.lock(db)
        refuse_if_ramping(db, engine := engine_named(name, "engine"))
        refuse_if_shadowing(db, version)
        need_healthy(db, engine, version)
        return _describe(_pin(db, actor, engine, version))


def unpin(database: Database, actor: str, name: str) -> dict[str, Any]:
    with database.begin() as db:
        trials.lock(db)
        refuse_if_ramping(db, engine := engine_named(name, "engine"))
        if (row := db.get(PinRow, engine)) is None:
            raise ProtocolError("not_found", f"No version of '{engine}' is pinned.")
        db.delete(row)
        audit.record(db, actor, "engine.unpinned", None, engine, version=row.version)
        return _describe(row) | {"deleted": True}


def pins(database: Database) -> list[dict[str, Any]]:
    with database() as db:
        return [_describe(row) for row in db.scalars(select(PinRow).order_by(PinRow.engine))]


def _pin(db: Session, actor: str, engine: str, version: str) -> PinRow:
    row = db.get(PinRow, engine) or PinRow(engine=engine)
    withdrawn = None if row.withdrawn == version else row.withdrawn
    if changes := audit.apply(row, {"version": version, "withdrawn": withdrawn}):
        audit.record(db, actor, "engine.pinned", None, engine, **changes)
    db.add(row)
    return row


def _describe(row: PinRow) -> dict[str, Any]:
    return {"id": row.engine, "object": "pin", "version": row.version, "withdrawn": row.withdrawn}
