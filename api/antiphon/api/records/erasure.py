"""Deletes sessions, on request or when their time is up. Their usage stays."""

from collections.abc import Sequence

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from antiphon.api.records.keeping import forget_secret
from antiphon.api.safety.identifiers import digest
from antiphon.api.store.database import Database
from antiphon.api.store.record_tables import ActivityRow, JournalRow, MessageRow, MetadataRow
from antiphon.api.store.resume_tables import PartRow
from antiphon.api.store.sessions import bare, write_locked
from antiphon.api.store.tables import ClientSecret, Project, SessionRow, ToolCallRow

DAY_S = 24 * 60 * 60
# So that no transaction keeps others waiting for long.
BATCH_SESSIONS = 100
_CHECKPOINT_PATIENCE_MS = 100


def delete_session(database: Database, session_id: str, now_s: float) -> None:
    """Its recording is left for `Recordings.settle`."""
    with database.begin() as db:
        _erase(db, [db.get_one(SessionRow, session_id, with_for_update=True)], now_s)


def delete_identified(
    database: Database, project_id: str, identifier: str, now_s: float
) -> Sequence[SessionRow]:
    """One batch of an end user's sessions, and all their client secrets."""
    theirs = select(SessionRow).filter_by(safety_digest=digest(project_id, identifier))
    with write_locked(database) as db:
        rows = db.scalars(theirs.limit(BATCH_SESSIONS).with_for_update()).all()
        _erase(db, rows, now_s)
        if not rows:
            for secret in db.scalars(select(ClientSecret).filter_by(project_id=project_id)):
                if secret.config.get("safety_identifier") == identifier:
                    db.delete(secret)
    return rows


def delete_expired(database: Database, now_s: float) -> int:
    """One batch for each project. Returns how many went."""
    with database() as db:
        projects = db.execute(select(Project.id, Project.retention_days)).all()
    count = 0
    for project_id, days in projects:
        expired = (
            select(SessionRow)
            .filter_by(project_id=project_id, deleted_at=None, predates_retention=False)
            .where(SessionRow.created_unix_ms < int(1000 * (now_s - days * DAY_S)))
            .limit(BATCH_SESSIONS)
        )
        with database.begin() as db:
            if rows := db.scalars(expired.with_for_update(skip_locked=True)).all():
                _erase(db, rows, now_s)
                count += len(rows)
    return count


def empty_write_ahead_log(database: Database) -> None:
    """SQLite's log holds old copies of pages. A busy database is left for the next time."""
    with database() as db:
        if db.get_bind().dialect.name == "sqlite":
            run = db.connection().exec_driver_sql
            usual_ms = run("PRAGMA busy_timeout").scalar_one()
            # Writers wait for as long as this does.
            run(f"PRAGMA busy_timeout = {_CHECKPOINT_PATIENCE_MS}")
            try:
                run("PRAGMA wal_checkpoint(TRUNCATE)").all()
            finally:
                run(f"PRAGMA busy_timeout = {usual_ms}")


def _erase(db: Session, rows: Sequence[SessionRow], now_s: float) -> None:
    for table in MessageRow, ActivityRow, JournalRow, MetadataRow, PartRow, ToolCallRow:
        db.execute(delete(table).where(table.session_id.in_([row.id for row in rows])))
    for row in rows:
        forget_secret(db, row)
        row.deleted_at, row.keeps_text, row.latency = int(now_s), False, None
        row.settings, row.safety_digest = bare(row.settings), None
