"""Stores resumable sessions' checkpoints, and settles who has each session.

Whoever takes a session up or ends it raises its row's epoch, so that nothing more of an earlier
owner's is stored.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import and_, delete, or_, select, update
from sqlalchemy.orm import Session

from antiphon.api.conversation import snapshot
from antiphon.api.conversation.journal import Checkpoint, Ended, JournalEntry
from antiphon.api.store.database import Database, upsert
from antiphon.api.store.resume_tables import PartRow, ResumeRow
from antiphon.api.store.sessions import Bookkeeper, Owner, append_entries, write_locked
from antiphon.api.store.tables import SessionRow

# A gateway that has stored nothing until this long after a session's grace is taken for dead.
DEAD_AFTER_MS = 60_000
# However late the claim, the client gets this long to connect.
_LEAST_WAIT_MS = 3_000
_BATCH_SESSIONS = 100


type Wish = Literal["release", "hang_up"]


class Claim(NamedTuple):
    row: SessionRow
    parts: dict[str, bytes]
    until_unix_ms: int


def keep_checkpoints(db: Session, row: SessionRow, entries: Sequence[JournalEntry]) -> None:
    for entry in entries:
        if isinstance(entry, Checkpoint):
            _store(db, row, entry)
        elif isinstance(entry, Ended):
            for table in PartRow, ResumeRow:
                db.execute(delete(table).filter_by(session_id=row.id))


def find(database: Database, session_id: str) -> tuple[SessionRow, ResumeRow | None]:
    query = select(SessionRow, ResumeRow).outerjoin(ResumeRow).where(SessionRow.id == session_id)
    with database() as db:
        row, resume = db.execute(query).one()
    return row, resume


def want(database: Database, session_id: str, wish: Wish) -> None:
    with database.begin() as db:
        db.execute(update(ResumeRow).filter_by(session_id=session_id).values(wanted=wish))


def wanted_from(database: Database, gateway_id: str) -> list[tuple[str, str, str | None]]:
    """Each one's ID, that of its media process, and the wish."""
    query = select(SessionRow.id, SessionRow.media_id, ResumeRow.wanted).join(ResumeRow)
    query = query.where(ResumeRow.wanted.is_not(None), ~ResumeRow.vacant)
    query = query.where(SessionRow.gateway_id == gateway_id)
    with database() as db:
        return list(db.execute(query))


def claim(database: Database, seen: SessionRow, owner: Owner, now_ms: int) -> Claim | None:
    """None if the session has changed hands, ended or been deleted since it was `seen`."""
    with write_locked(database) as db:
        row = db.get_one(SessionRow, seen.id, with_for_update=True)
        resume = db.get(ResumeRow, row.id)
        if resume is None or row.epoch != seen.epoch or row.deleted_at is not None:
            return None
        row.epoch, row.gateway_id = row.epoch + 1, owner.gateway_id
        row.media_id, row.media_boot_id = owner.media_id, owner.boot_id
        # Until the new owner's first checkpoint, in case it never gets the session.
        resume.vacant, resume.wanted = True, None
        resume.until_unix_ms = max(resume.until_unix_ms, now_ms + _LEAST_WAIT_MS)
        parts = db.execute(select(PartRow.name, PartRow.data).filter_by(session_id=row.id))
        return Claim(row, dict(parts.all()), resume.until_unix_ms)


def lapsed(database: Database, gateway_id: str, now_ms: int, judges: bool) -> list[SessionRow]:
    """Those whose grace is over and that nobody has. One that `judges` counts silent gateways'."""
    over = and_(ResumeRow.vacant, ResumeRow.until_unix_ms < now_ms)
    if judges:
        silent = ResumeRow.until_unix_ms < now_ms - DEAD_AFTER_MS
        over = or_(over, and_(silent, SessionRow.gateway_id != gateway_id))
    with database() as db:
        query = select(SessionRow).join(ResumeRow).where(over)
        return list(db.scalars(query.limit(_BATCH_SESSIONS)))


def end(
    database: Database,
    seen: SessionRow,
    reason: str,
    now_s: float,
    bookkeepers: Sequence[Bookkeeper],
) -> bool:
    """Ends it from its checkpoint. False if it has been heard of since it was `seen`."""
    with write_locked(database) as db:
        row = db.get_one(SessionRow, seen.id, with_for_update=True)
        if row.closed_at is not None:
            return True
        if (row.epoch, row.journal_end) != (seen.epoch, seen.journal_end):
            return False
        entries: list[JournalEntry] = []
        if notes := db.get(PartRow, (row.id, snapshot.PART)):
            with suppress(msgspec.DecodeError):
                entries = snapshot.last_messages(row.id, notes.data)
        row.epoch += 1
        append_entries(db, row, [*entries, Ended(reason, row.usage_s, now_s)], bookkeepers)
        return True


def _store(db: Session, row: SessionRow, entry: Checkpoint) -> None:
    state = {
        "saved_unix_ms": int(1000 * entry.unix_s),
        "until_unix_ms": int(1000 * entry.until_unix_s),
        "vacant": entry.released,
    }
    new = upsert(db, ResumeRow).values(session_id=row.id, token_sha256=entry.token_sha256, **state)
    db.execute(new.on_conflict_do_update(index_elements=["session_id"], set_=state))
    if row.deleted_at is not None:
        return
    if gone := [name for name, data in entry.parts.items() if data is None]:
        db.execute(delete(PartRow).filter_by(session_id=row.id).where(PartRow.name.in_(gone)))
    changed = [
        {"session_id": row.id, "name": name, "data": data}
        for name, data in entry.parts.items()
        if data is not None
    ]
    if changed:
        put = upsert(db, PartRow)
        again = {"data": put.excluded.data}
        db.execute(
            put.on_conflict_do_update(index_elements=["session_id", "name"], set_=again), changed
        )
