"""Session rows, built from the journals that api follows."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import and_, or_, select, update

from antiphon.api.conversation.journal import Ended, Metered, Page, Started
from antiphon.api.store.database import Database
from antiphon.api.store.tables import SessionRow


@dataclass(frozen=True)
class Owner:
    """One run of one media process."""

    gateway_id: str
    media_id: str
    boot_id: str


def store_pages(database: Database, owner: Owner, pages: Sequence[Page]) -> None:
    """Stores them in one transaction. Entries that are stored already change nothing."""
    with database.begin() as db:
        wanted = select(SessionRow).where(SessionRow.id.in_(page.session_id for page in pages))
        rows = {row.id: row for row in db.scalars(wanted)}
        for page in pages:
            row = rows.get(page.session_id)
            if row is None:
                if not isinstance(started := page.entries[0], Started):
                    # Its row was deleted in mid-call.
                    continue
                db.add(row := _new_row(page.session_id, started, owner))
            for entry in page.entries[max(0, row.journal_end - page.first) :]:
                if isinstance(entry, Metered | Ended):
                    row.usage_s = entry.seconds
                if isinstance(entry, Ended):
                    row.closed_at, row.close_reason = int(entry.unix_s), entry.reason
            row.journal_end = max(row.journal_end, page.end)


def close_orphans(database: Database, owner: Owner, media_ids: Sequence[str]) -> None:
    """Closes, at their last known usage, the sessions of media processes that are no more."""
    replaced = and_(
        SessionRow.media_id == owner.media_id, SessionRow.media_boot_id != owner.boot_id
    )
    with database.begin() as db:
        db.execute(
            update(SessionRow)
            .where(SessionRow.gateway_id == owner.gateway_id, SessionRow.closed_at.is_(None))
            .where(or_(replaced, SessionRow.media_id.not_in(media_ids)))
            .values(
                closed_at=SessionRow.created_at + SessionRow.usage_s, close_reason="connection_lost"
            )
        )


def find_session(database: Database, project_id: str, session_id: str) -> SessionRow | None:
    with database() as db:
        row = db.get(SessionRow, session_id)
    return row if row and row.project_id == project_id else None


def _new_row(session_id: str, started: Started, owner: Owner) -> SessionRow:
    return SessionRow(
        id=session_id,
        project_id=started.caller.project_id,
        key_id=started.caller.key_id,
        engine=started.setup.model,
        settings=started.settings,
        gateway_id=owner.gateway_id,
        media_id=owner.media_id,
        media_boot_id=owner.boot_id,
        journal_end=0,
        usage_s=0,
        created_at=int(started.unix_s),
    )
