"""What a session leaves behind. Each `position` is an entry's number in its journal."""

from typing import Any

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class _OfSession(Base):
    __abstract__ = True

    session_id: Mapped[str] = mapped_column(
        ForeignKey("sessions.id"), primary_key=True, sort_order=-1
    )


class MessageRow(_OfSession):
    __tablename__ = "messages"

    position: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str]
    # "message" or "acknowledgement".
    kind: Mapped[str]
    role: Mapped[str]
    text: Mapped[str] = mapped_column(Text)
    start_ms: Mapped[int]
    end_ms: Mapped[int]
    interrupted: Mapped[bool]


class ActivityRow(_OfSession):
    __tablename__ = "activities"

    id: Mapped[str] = mapped_column(primary_key=True)
    position: Mapped[int]
    kind: Mapped[str]
    fields: Mapped[dict[str, Any]]


class JournalRow(_OfSession):
    """With `store: true`, what a fork would be built from."""

    __tablename__ = "journal_entries"

    position: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    fields: Mapped[dict[str, Any]]


class MetadataRow(_OfSession):
    """One pair of a session's metadata, as a digest that any database can index."""

    __tablename__ = "session_metadata"
    __table_args__ = (Index(None, "digest", "created_unix_ms", "session_id"),)

    digest: Mapped[str] = mapped_column(primary_key=True)
    created_unix_ms: Mapped[int]
