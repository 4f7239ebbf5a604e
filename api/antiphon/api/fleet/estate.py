"""Settles what a gateway left behind when it never came back."""

from sqlalchemy import delete, exists, select, update

from antiphon.api.fleet.bookkeeping import BOOKKEEPERS
from antiphon.api.fleet.leases import now_ms
from antiphon.api.records import checkpoints
from antiphon.api.store.database import Database
from antiphon.api.store.fleet_tables import LeaseRow
from antiphon.api.store.resume_tables import ResumeRow
from antiphon.api.store.tables import SessionRow

# Until then it may return with the recordings on its disk.
FORGOTTEN_AFTER_MS = 24 * 3_600_000
_BATCH_SESSIONS = 500


def settle(database: Database) -> int:
    """Closes sessions at their last stored usage, and returns how many.

    One that can be resumed is left for its client, until its own grace period is over.
    """
    with database() as db:
        gateways = select(LeaseRow.id).filter_by(role="gateway")
        dead = gateways.where(LeaseRow.expires_unix_ms < now_ms(db) - checkpoints.DEAD_AFTER_MS)
        left = select(SessionRow).where(
            SessionRow.gateway_id.in_(dead),
            SessionRow.closed_at.is_(None),
            ~exists().where(ResumeRow.session_id == SessionRow.id),
        )
        rows = db.scalars(left.limit(_BATCH_SESSIONS)).all()
        is_old = LeaseRow.expires_unix_ms < now_ms(db) - FORGOTTEN_AFTER_MS
        has_old = db.scalar(select(exists().where(is_old)))
    closed = sum(
        checkpoints.end(database, row, "connection_lost", row.created_at + row.usage_s, BOOKKEEPERS)
        for row in rows
    )
    if has_old and not rows:
        with database.begin() as db:
            lost = update(SessionRow).where(SessionRow.gateway_id.in_(gateways.where(is_old)))
            db.execute(lost.filter_by(recording="pending").values(recording="failed"))
            db.execute(delete(LeaseRow).where(is_old))
    return closed
