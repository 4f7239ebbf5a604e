"""The outbox's rows. Any number of gateways may work on them at once."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from antiphon.api.store.account_tables import OutboxRow
from antiphon.api.store.database import Database, upsert

SEND_TIMEOUT_S = 15
CLAIM_MS = 2 * SEND_TIMEOUT_S * 1000
# Longer than a month, so that what is announced once a month is still known to have been.
KEPT_MS = 32 * 24 * 60 * 60 * 1000
LOGGED_ATTEMPTS = 20
# The bound on a lane that fills faster than its destination answers.
MAX_OVERDUE_MS = 24 * 60 * 60 * 1000


@dataclass(frozen=True)
class Result:
    """How one attempt went. `error` is shown to the project, so it must hold no secret."""

    outcome: Literal["delivered", "retry", "failed"]
    error: str | None = None
    http_status: int | None = None
    retry_after_s: float = 0


TIMED_OUT = Result("retry", f"No answer came within {SEND_TIMEOUT_S} seconds.")


def unix_ms() -> int:
    return time.time_ns() // 1_000_000


def enqueue(
    db: Session,
    row_id: str,
    kind: str,
    lane: str,
    project_id: str,
    payload: dict[str, Any],
    delay_s: int = 0,
) -> None:
    """Adds it in the caller's transaction. An ID that is there already changes nothing."""
    now_ms = unix_ms()
    row = {"id": row_id, "kind": kind, "lane": lane, "project_id": project_id, "payload": payload}
    state = {"status": "pending", "attempts": 0, "log": []}
    times = {"created_unix_ms": now_ms, "due_unix_ms": now_ms + delay_s * 1000}
    db.execute(upsert(db, OutboxRow).values(row | state | times).on_conflict_do_nothing())


def requeue(row: OutboxRow) -> None:
    """Makes it due now, with all its attempts ahead of it."""
    row.status, row.attempts, row.claimed_by = "pending", 0, None
    row.due_unix_ms, row.finished_unix_ms = unix_ms(), None


def due_lanes(database: Database, now_ms: int, newest: int | None) -> list[tuple[str, str]]:
    """Of all the rows that are due, or of the `newest` to have become so."""
    due = select(OutboxRow.kind, OutboxRow.lane).where(OutboxRow.due_unix_ms <= now_ms)
    rows = due.order_by(OutboxRow.due_unix_ms.desc()).limit(newest).subquery()
    with database() as db:
        return [(kind, lane) for kind, lane in db.execute(select(rows).distinct())]


def claim(
    database: Database, gateway_id: str, kind: str, lane: str, most: int, now_ms: int
) -> list[OutboxRow]:
    due = OutboxRow.due_unix_ms <= now_ms
    first = select(OutboxRow.id).filter_by(kind=kind, lane=lane).where(due)
    with database.begin() as db:
        if not (ids := db.scalars(first.order_by(OutboxRow.due_unix_ms).limit(most)).all()):
            return []
        # Of two gateways that read the same IDs, the second finds them no longer due.
        taken = update(OutboxRow).where(OutboxRow.id.in_(ids), due).returning(OutboxRow)
        taken = taken.values(
            claimed_by=gateway_id, due_unix_ms=now_ms + CLAIM_MS, attempts=OutboxRow.attempts + 1
        )
        return sorted(db.scalars(taken), key=lambda row: row.created_unix_ms)


def settle(
    database: Database,
    claimed: OutboxRow,
    result: Result,
    began_ms: int,
    now_ms: int,
    wait_s: float | None,
) -> None:
    """Logs the attempt. Without `wait_s` it was the last."""
    entry = {"created_at": began_ms // 1000, "duration_ms": now_ms - began_ms}
    about = {"http_status": result.http_status, "error": result.error}
    with database.begin() as db:
        if (row := db.get(OutboxRow, claimed.id, with_for_update=True)) is None:
            return
        row.log = [*row.log, entry | about][-LOGGED_ATTEMPTS:]
        if row.due_unix_ms != claimed.due_unix_ms:
            # It was queued or claimed anew meanwhile.
            return
        row.claimed_by = None
        if wait_s is None:
            row.status = "delivered" if result.outcome == "delivered" else "failed"
            row.due_unix_ms, row.finished_unix_ms = None, now_ms
        else:
            row.due_unix_ms = now_ms + int(wait_s * 1000)


def reclaim(database: Database, gateway_id: str, now_ms: int) -> None:
    """What this gateway's last api process was sending need not wait for its claim to run out."""
    ours = update(OutboxRow).filter_by(claimed_by=gateway_id).where(OutboxRow.due_unix_ms > now_ms)
    with database.begin() as db:
        db.execute(ours.values(claimed_by=None, due_unix_ms=now_ms))


def purge(database: Database, now_ms: int, perishable: Collection[str]) -> None:
    """Also fails the rows of `perishable` kinds that have waited too long for their turn."""
    overdue = OutboxRow.due_unix_ms < now_ms - MAX_OVERDUE_MS, OutboxRow.kind.in_(perishable)
    failed = {"status": "failed", "due_unix_ms": None, "finished_unix_ms": now_ms}
    with database.begin() as db:
        db.execute(update(OutboxRow).where(*overdue).values(failed))
        db.execute(delete(OutboxRow).where(OutboxRow.finished_unix_ms < now_ms - KEPT_MS))
