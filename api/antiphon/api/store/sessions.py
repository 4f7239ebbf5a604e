"""Session rows, built from the journals that api follows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from antiphon.api.conversation.journal import Ended, JournalEntry, Metered, Page, Started
from antiphon.api.store.database import Database
from antiphon.api.store.resume_tables import ResumeRow
from antiphon.api.store.tables import SessionRow

# Gets each entry exactly once, in the transaction that stores it. The row already reflects them.
type Bookkeeper = Callable[[Session, SessionRow, Sequence[JournalEntry]], None]


@dataclass(frozen=True)
class Owner:
    """One run of one media process."""

    gateway_id: str
    media_id: str
    boot_id: str


@contextmanager
def write_locked(database: Database) -> Iterator[Session]:
    """A transaction in which FOR UPDATE holds, though SQLite has none."""
    with database.begin() as db:
        if db.get_bind().dialect.name == "sqlite":
            db.connection().exec_driver_sql("BEGIN IMMEDIATE")
        yield db


def store_pages(
    database: Database, owner: Owner, pages: Sequence[Page], bookkeepers: Sequence[Bookkeeper] = ()
) -> dict[str, int]:
    """Stores them in one transaction. Entries that are stored already change nothing.

    Returns the epochs of those that it refused, since their sessions have changed hands.
    """
    refused = {}
    # A session that is deleted meanwhile must stay empty.
    with write_locked(database) as db:
        wanted = select(SessionRow).where(SessionRow.id.in_(page.session_id for page in pages))
        rows = {row.id: row for row in db.scalars(wanted.with_for_update())}

        def project_id(page: Page) -> str:
            if isinstance(first := page.entries[0], Started):
                return first.caller.project_id
            return rows[page.session_id].project_id if page.session_id in rows else ""

        # Bookkeepers lock projects' rows, and any other order could deadlock two followers.
        for page in sorted(pages, key=project_id):
            row = rows.get(page.session_id)
            if row is None:
                if not isinstance(started := page.entries[0], Started):
                    # The database was replaced in mid-call.
                    continue
                db.add(row := _new_row(page.session_id, started, owner))
                db.flush()
            if page.epoch != row.epoch:
                refused[row.id] = page.epoch
            elif row.closed_at is None and page.end > row.journal_end:
                entries = page.entries[max(0, row.journal_end - page.first) :]
                row.journal_end = page.end
                _apply(db, row, entries, bookkeepers)
    return refused


def append_entries(
    db: Session, row: SessionRow, entries: Sequence[JournalEntry], bookkeepers: Sequence[Bookkeeper]
) -> None:
    """Goes on with the journal of a session that no media process has."""
    row.journal_end += len(entries)
    _apply(db, row, entries, bookkeepers)


def close_orphans(
    database: Database,
    owner: Owner,
    media_ids: Sequence[str],
    bookkeepers: Sequence[Bookkeeper] = (),
) -> None:
    """Closes, at their last known usage, the sessions of media processes that are no more.

    One that can be resumed is left for its client.
    """
    replaced = and_(
        SessionRow.media_id == owner.media_id, SessionRow.media_boot_id != owner.boot_id
    )
    orphans = (
        select(SessionRow)
        .where(SessionRow.gateway_id == owner.gateway_id, SessionRow.closed_at.is_(None))
        .where(or_(replaced, SessionRow.media_id.not_in(media_ids)))
        .order_by(SessionRow.project_id)
    )
    with database.begin() as db:
        for row in db.scalars(orphans.with_for_update()).all():
            if resume := db.get(ResumeRow, row.id):
                resume.vacant = True
            else:
                ended = Ended("connection_lost", row.usage_s, row.created_at + row.usage_s)
                append_entries(db, row, [ended], bookkeepers)


def find_session(database: Database, session_id: str) -> SessionRow | None:
    with database() as db:
        return db.get(SessionRow, session_id)


def bare(settings: dict[str, Any]) -> dict[str, Any]:
    """All that is kept of them with `store: false`, or after deletion."""
    names = "id", "model", "store", "expires_at"
    return {name: settings[name] for name in names if name in settings}


def _apply(
    db: Session, row: SessionRow, entries: Sequence[JournalEntry], bookkeepers: Sequence[Bookkeeper]
) -> None:
    for entry in entries:
        if isinstance(entry, Metered | Ended):
            row.usage_s = entry.seconds
        if isinstance(entry, Ended):
            row.closed_at, row.close_reason = int(entry.unix_s), entry.reason
    for bookkeeper in bookkeepers:
        bookkeeper(db, row, entries)


def _new_row(session_id: str, started: Started, owner: Owner) -> SessionRow:
    settings = started.settings
    return SessionRow(
        id=session_id,
        project_id=started.caller.project_id,
        key_id=started.caller.key_id,
        engine=started.setup.model,
        settings=bare(settings) if settings.get("store") is False else settings,
        gateway_id=owner.gateway_id,
        media_id=owner.media_id,
        media_boot_id=owner.boot_id,
        epoch=0,
        journal_end=0,
        usage_s=0,
        created_at=int(started.unix_s),
        created_unix_ms=int(1000 * started.unix_s),
    )
