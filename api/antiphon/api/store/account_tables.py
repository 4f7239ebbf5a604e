"""The tables of operators, quotas, the outbox and event webhooks."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base, Key, Signer


class OperatorKey(Key):
    """Manages every project, and can start no call."""

    __tablename__ = "operator_keys"


class AuditEntry(Base):
    """Never changed or deleted."""

    __tablename__ = "audit_entries"
    __table_args__ = (Index(None, "project_id", "id"),)

    # IDs sort by age.
    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[int]
    # A key's ID, "cli", "server" or "stripe".
    actor: Mapped[str]
    type: Mapped[str]
    project_id: Mapped[str | None]
    target_id: Mapped[str]
    details: Mapped[dict[str, Any]]


class Slot(Base):
    """A session's place under the quotas. It outlives a short one, to count as a recent start."""

    __tablename__ = "slots"
    __table_args__ = (
        Index(None, "project_id", "held_until_unix_ms"),
        Index(None, "gateway_id", "held_until_unix_ms"),
    )

    session_id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str]
    family_id: Mapped[str | None]
    gateway_id: Mapped[str]
    taken_unix_ms: Mapped[int]
    # Its gateway keeps moving this on, and clears it when the session ends.
    held_until_unix_ms: Mapped[int | None]


class OutboxRow(Base):
    """Something to deliver at least once."""

    __tablename__ = "outbox"
    __table_args__ = (
        Index(None, "due_unix_ms", "kind", "lane"),
        Index(None, "lane", "due_unix_ms"),
        Index(None, "project_id", "kind", "created_unix_ms"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    # Its destination. One lane's trouble holds up no other.
    lane: Mapped[str]
    project_id: Mapped[str]
    payload: Mapped[dict[str, Any]]
    # "pending", then "delivered" or "failed".
    status: Mapped[str]
    # Since it was last queued. One counts from when it is claimed.
    attempts: Mapped[int]
    # How the latest attempts went.
    log: Mapped[list[dict[str, Any]]] = mapped_column(JSON)
    # The gateway that is sending it now. If that dies, it is due again in time.
    claimed_by: Mapped[str | None]
    created_unix_ms: Mapped[int]
    due_unix_ms: Mapped[int | None]
    finished_unix_ms: Mapped[int | None] = mapped_column(index=True)


class EndpointRow(Signer):
    __tablename__ = "webhook_endpoints"

    # IDs sort by age.
    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), index=True)
    name: Mapped[str]
    url: Mapped[str] = mapped_column(Text)
    event_types: Mapped[list[str]] = mapped_column(JSON)
    # The secret's last characters.
    hint: Mapped[str]
    created_at: Mapped[int]
    updated_at: Mapped[int]
