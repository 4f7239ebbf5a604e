"""Reads records. Every query walks one index from a known place, however many rows there are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from sqlalchemy import asc, desc, exists, func, select, tuple_
from sqlalchemy.orm import Session, aliased

from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.records.keeping import metadata_digest
from antiphon.api.store.database import Database
from antiphon.api.store.record_tables import ActivityRow, MessageRow, MetadataRow
from antiphon.api.store.tables import SessionRow

# A search for several pairs of metadata walks the rarest. They are counted this far to find it.
_COMMON_SESSIONS = 1_000


@dataclass(frozen=True)
class Search:
    """The times bound a session's start: from the first, and up to but not at the second."""

    from_unix_ms: int | None = None
    until_unix_ms: int | None = None
    active: bool | None = None
    metadata: Mapping[str, str] = field(default_factory=dict)
    oldest_first: bool = False


def list_sessions(
    database: Database, project_id: str, search: Search, after: str | None, count: int
) -> list[SessionRow]:
    query = select(SessionRow).limit(count)
    time, session_id = SessionRow.created_unix_ms, SessionRow.id
    direction = asc if search.oldest_first else desc
    digests = [metadata_digest(project_id, *pair) for pair in search.metadata.items()]
    with database() as db:
        # Active sessions are few, and have an index of their own.
        if digests and not search.active:
            if len(digests) > 1:
                digests.sort(key=partial(_commonness, db))
            # A digest is of one project, and a deleted session has none.
            time, session_id = MetadataRow.created_unix_ms, MetadataRow.session_id
            query = query.join(MetadataRow).where(MetadataRow.digest == digests.pop(0))
        else:
            query = query.filter_by(project_id=project_id, deleted_at=None)
            # It changes no order, but PostgreSQL otherwise sorts all of the project's sessions.
            query = query.order_by(direction(SessionRow.deleted_at))
        for digest in digests:
            also = aliased(MetadataRow)
            has_pair = exists().where(also.session_id == session_id, also.digest == digest)
            query = query.where(has_pair)
        if search.from_unix_ms is not None:
            query = query.where(time >= search.from_unix_ms)
        if search.until_unix_ms is not None:
            query = query.where(time < search.until_unix_ms)
        if search.active is not None:
            is_active = SessionRow.closed_at.is_(None)
            query = query.where(is_active if search.active else ~is_active)
        if after is not None:
            # It may have been deleted since, as by a client that deletes page after page.
            last = db.get(SessionRow, after)
            if last is None or last.project_id != project_id:
                raise _bad_cursor(after)
            place, mark = tuple_(time, session_id), (last.created_unix_ms, last.id)
            query = query.where(place > mark if search.oldest_first else place < mark)
        return list(db.scalars(query.order_by(direction(time), direction(session_id))))


def list_messages(
    database: Database, session_id: str, acknowledgements: bool, after: int, count: int
) -> list[MessageRow]:
    query = select(MessageRow).filter_by(session_id=session_id).where(MessageRow.position > after)
    if not acknowledgements:
        query = query.filter_by(kind="message")
    with database() as db:
        return list(db.scalars(query.order_by(MessageRow.position).limit(count)))


def list_activity(
    database: Database, session_id: str, kind: str | None, after: str | None, count: int
) -> list[ActivityRow]:
    query = select(ActivityRow).filter_by(session_id=session_id)
    if kind:
        query = query.filter_by(kind=kind)
    with database() as db:
        if after is not None:
            if (last := db.get(ActivityRow, (session_id, after))) is None:
                raise _bad_cursor(after)
            query = query.where(ActivityRow.position > last.position)
        return list(db.scalars(query.order_by(ActivityRow.position).limit(count)))


def _commonness(db: Session, digest: str) -> int:
    # Without the order, PostgreSQL would scan the table for a common digest.
    some = select(MetadataRow.created_unix_ms).filter_by(digest=digest)
    some = some.order_by(MetadataRow.created_unix_ms).limit(_COMMON_SESSIONS)
    return db.scalars(select(func.count()).select_from(some.subquery())).one()


def _bad_cursor(after: str) -> ProtocolError:
    message = f"'after' must be the ID of an item in this list, and '{excerpt(after)}' is not."
    return ProtocolError("invalid_value", message, "after")
