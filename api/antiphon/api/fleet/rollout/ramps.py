"""Stored ramps. Each step is written with its audit entry and the engine's pin."""

from typing import Any, Literal

from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.fleet.rollout import trials, versions
from antiphon.api.fleet.rollout.comparison import Margins
from antiphon.api.fleet.rollout.judge import Ramp
from antiphon.api.fleet.rollout.requests import StartRamp, engine_named
from antiphon.api.fleet.rollout.tally import Evidence
from antiphon.api.store.database import Database
from antiphon.api.store.rollout_tables import PinRow, RolloutRow

type Verb = Literal["pause", "resume", "advance", "rollback"]


def start(database: Database, actor: str, asked: StartRamp) -> dict[str, Any]:
    engine, version = engine_named(asked.engine, "engine"), asked.version
    with database.begin() as db:
        trials.lock(db)
        versions.refuse_if_ramping(db, engine)
        versions.refuse_if_shadowing(db, version)
        versions.need_healthy(db, engine, version)
        pin = versions.baseline(db, actor, engine, version)
        if pin.version == version:
            raise trials.conflict(f"'{engine}' is pinned to version '{version}' already.")
        if pin.version not in versions.healthy(db, engine):
            raise trials.conflict(
                f"The pinned version '{pin.version}' has no healthy worker, so there would be "
                "nothing to roll back to. Start one, or pin another version."
            )
        if pin.withdrawn == version:
            pin.withdrawn = None
        margins, now_s = Margins(**asked.margins.model_dump()), trials.now_s(db)
        ramp = Ramp(list(asked.stages), asked.hold_s, asked.min_sessions, margins, now_s)
        about = {"version": version, "baseline": pin.version, "percent": ramp.percent}
        row = trials.new_row(db, RolloutRow, "rollout", engine, state=trials.plain(ramp), **about)
        audit.record(db, actor, "rollout.started", None, row.id, **asked.model_dump() | about)
        return _describe(row, now_s)


def command(
    database: Database, actor: str, which: str, verb: Verb, reason: str | None
) -> dict[str, Any]:
    with database.begin() as db:
        trials.lock(db)
        row, now_s = trials.get(db, RolloutRow, which), trials.now_s(db)
        if (ramp := trials.read(row, Ramp)).is_over:
            raise trials.conflict(f"{row.id} has ended, as {ramp.status}.")
        match verb:
            case "pause" | "resume":
                ramp.status = "paused" if verb == "pause" else "running"
            case "advance":
                versions.need_healthy(db, row.engine, row.version)
                ramp.advance(now_s)
            case "rollback":
                ramp.roll_back("operator", reason or "An operator asked for it.")
        _save(db, actor, row, ramp, now_s, reason)
        return _describe(row, now_s)


def judge(db: Session, row: RolloutRow, news: Evidence, now_s: float) -> None:
    """The caller holds the lock."""
    (ramp := trials.read(row, Ramp)).take(news, now_s)
    _save(db, audit.SERVER, row, ramp, now_s, None)


def show(database: Database, which: str) -> dict[str, Any]:
    return trials.show(database, RolloutRow, _describe, which)


def page(database: Database, after: str | None, limit: int) -> list[dict[str, Any]]:
    return trials.page(database, RolloutRow, _describe, after, limit)


def _save(
    db: Session, actor: str, row: RolloutRow, ramp: Ramp, now_s: float, reason: str | None
) -> None:
    step: str | None = None
    if ramp.status != row.state["status"]:
        step = "resumed" if ramp.status == "running" else ramp.status
    elif ramp.stage != row.state["stage"]:
        step = "advanced"
    if step:
        percent = {"from": row.percent, "to": ramp.percent}
        about = {"percent": percent, "cause": ramp.cause, "reason": ramp.reason or reason}
        audit.record(db, actor, f"rollout.{step}", None, row.id, **about)
    row.state, row.percent = trials.plain(ramp), ramp.percent
    if ramp.is_over:
        row.live_engine, row.ended_at = None, int(now_s)
        pin = db.get_one(PinRow, row.engine)
        if ramp.status == "completed":
            pin.version = row.version
        else:
            pin.withdrawn = row.version


def _describe(row: RolloutRow, now_s: float) -> dict[str, Any]:
    ramp = trials.read(row, Ramp)
    return {
        "id": row.id,
        "object": "rollout",
        "engine": row.engine,
        "version": row.version,
        "baseline_version": row.baseline,
        "status": ramp.status,
        "percent": ramp.percent,
        "stages": ramp.stages,
        "hold_s": ramp.hold_s,
        "min_sessions": ramp.min_sessions,
        "margins": trials.plain(ramp.margins),
        "waits_for": ramp.waits_for(now_s) if ramp.status == "running" else None,
        "cause": ramp.cause,
        "reason": ramp.reason,
        "created_at": row.created_at,
        "ended_at": row.ended_at,
        "report": ramp.total.describe(),
    }
