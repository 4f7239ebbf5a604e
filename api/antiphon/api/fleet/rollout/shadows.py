"""Stored shadow runs. All that is kept of one is counts."""

from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.fleet import leases
from antiphon.api.fleet.rollout import comparison, trials, versions
from antiphon.api.fleet.rollout.requests import StartShadow, engine_named
from antiphon.api.fleet.rollout.tally import Evidence
from antiphon.api.store.database import Database
from antiphon.api.store.rollout_tables import PinRow, RolloutRow, ShadowRow


def start(database: Database, actor: str, asked: StartShadow) -> dict[str, Any]:
    engine, version = engine_named(asked.engine, "engine"), asked.version
    candidate = engine_named(asked.candidate_engine or engine, "candidate_engine")
    with database.begin() as db:
        trials.lock(db)
        for run in trials.live(db, ShadowRow):
            if run.engine == engine:
                raise trials.conflict(f"'{engine}' is being shadowed by {run.id}. Stop that first.")
        versions.need_healthy(db, candidate, version)
        serving: list[PinRow | RolloutRow] = [*db.scalars(select(PinRow))]
        for other in *serving, *trials.live(db, RolloutRow):
            if other.version == version:
                raise trials.conflict(
                    f"Version '{version}' serves the callers of '{other.engine}', and a shadow "
                    "shares no worker with a caller. Give its workers a version of their own."
                )
        _refuse_if_needed(db, engine, version)
        # The pin keeps callers from the candidate once the run has stopped.
        versions.baseline(db, actor, engine, version)
        about = {"version": version, "candidate_engine": candidate, "percent": asked.percent}
        state = trials.plain(Evidence())
        row = trials.new_row(db, ShadowRow, "shadow", engine, state=state, **about)
        audit.record(db, actor, "shadow_run.started", None, row.id, engine=engine, **about)
        return _describe(row, row.created_at)


def _refuse_if_needed(db: Session, mirrored: str, version: str) -> None:
    """The run would take its workers from callers who have no others."""
    own = (one for one in leases.usable_workers(db) if one.version == version)
    in_use = {engine for one in own for engine, sessions in one.sessions.items() if sessions}
    for engine in sorted(in_use | {mirrored}):
        if not versions.healthy(db, engine) - {version}:
            raise trials.conflict(
                f"The callers of '{engine}' have no healthy worker but at version '{version}', and "
                "a shadow shares no worker with a caller. Give its workers a version of their own."
            )


def stop(database: Database, actor: str, which: str, reason: str | None) -> dict[str, Any]:
    with database.begin() as db:
        trials.lock(db)
        if (row := trials.get(db, ShadowRow, which)).ended_at is None:
            row.live_engine, row.ended_at = None, int(trials.now_s(db))
            audit.record(db, actor, "shadow_run.stopped", None, row.id, reason=reason)
        return _describe(row, trials.now_s(db))


def add(row: ShadowRow, news: Evidence) -> None:
    """The caller holds the lock."""
    (evidence := trials.read(row, Evidence)).add(news)
    row.state = trials.plain(evidence)


def show(database: Database, which: str) -> dict[str, Any]:
    return trials.show(database, ShadowRow, _describe, which)


def page(database: Database, after: str | None, limit: int) -> list[dict[str, Any]]:
    return trials.page(database, ShadowRow, _describe, after, limit)


def _describe(row: ShadowRow, now_s: float) -> dict[str, Any]:
    evidence = trials.read(row, Evidence)
    both = evidence.baseline, evidence.candidate, comparison.Margins()
    findings = (
        comparison.late_frames(*both),
        comparison.errors(*both, (row.ended_at or now_s) - row.created_at),
        comparison.reply_time(*both),
    )
    return {
        "id": row.id,
        "object": "shadow_run",
        "engine": row.engine,
        "candidate_engine": row.candidate_engine,
        "version": row.version,
        "status": "running" if row.ended_at is None else "stopped",
        "percent": row.percent,
        "created_at": row.created_at,
        "ended_at": row.ended_at,
        "report": evidence.describe()
        | {"shed": evidence.shed, "findings": list(filter(None, findings))},
    }
