"""Reads what a fork inherits from a stored session."""

from typing import Any

from sqlalchemy import select

from antiphon.api.conversation.heritage import KINDS, Heritage, inherit
from antiphon.api.conversation.journal import JournalEntry, Withdrawn
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import Database
from antiphon.api.store.record_tables import JournalRow
from antiphon.api.store.tables import SessionRow

_BY_NAME = {kind.__name__: kind for kind in KINDS}
_BATCH_ROWS = 2_000


def read_heritage(database: Database, row: SessionRow) -> Heritage:
    if not row.settings.get("store"):
        raise _unstored(row, "it did not set 'store' to true")
    if row.closed_at is None:
        message = f"The session '{row.id}' cannot be forked until it has ended."
        raise ProtocolError("session_active", message)
    query = select(JournalRow.position, JournalRow.kind, JournalRow.fields)
    query = query.filter_by(session_id=row.id).order_by(JournalRow.position)
    with database() as db:
        withdrawals = db.execute(query.filter_by(kind=Withdrawn.__name__))
        withdrawn = {fields["number"] for _, _, fields in withdrawals}
        query = query.where(JournalRow.kind.in_(_BY_NAME)).execution_options(yield_per=_BATCH_ROWS)
        entries = ((number, _entry(kind, fields)) for number, kind, fields in db.execute(query))
        if heritage := inherit(entries, withdrawn):
            return heritage
    raise _unstored(row, "its journal is no longer there")


def _entry(kind: str, fields: dict[str, Any]) -> JournalEntry:
    """A later version may have stored more fields."""
    record: type[JournalEntry] = _BY_NAME[kind]
    return record(**{name: fields[name] for name in record.__struct_fields__ if name in fields})


def _unstored(row: SessionRow, reason: str) -> ProtocolError:
    return ProtocolError(
        "session_not_stored", f"The session '{row.id}' cannot be forked: {reason}."
    )
