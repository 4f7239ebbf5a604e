"""The schema. Every change to it needs a migration, and must suit both SQLite and PostgreSQL."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    ForeignKey,
    Index,
    MetaData,
    String,
    Text,
    UniqueConstraint,
    column,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    """Times are whole Unix seconds, as on the wire."""

    # SQLite can alter only those constraints that have names.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map = {str: String(128), int: BigInteger, dict[str, Any]: JSON}  # noqa: RUF012


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[int]
    archived_at: Mapped[int | None]
    # Only the quotas that are set.
    limits: Mapped[dict[str, Any]] = mapped_column(default=dict)
    retention_days: Mapped[int] = mapped_column(default=30)
    keep_transcripts: Mapped[bool] = mapped_column(default=True)
    allow_shadows: Mapped[bool] = mapped_column(default=True)
    opening_notice: Mapped[str | None] = mapped_column(Text)


class Key(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(default="")
    sha256: Mapped[str] = mapped_column(unique=True)
    # The key's last characters, by which its owner can tell it from others.
    hint: Mapped[str]
    # Whether it came from the environment, which may then revoke it and bring it back.
    adopted: Mapped[bool]
    created_at: Mapped[int]
    revoked_at: Mapped[int | None]
    expires_at: Mapped[int | None]
    last_used_at: Mapped[int | None]
    replaced_by: Mapped[str | None]


class ApiKey(Key):
    __tablename__ = "api_keys"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), index=True)
    # Null allows everything.
    scopes: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))
    limits: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # If it came from a rotation, the first key of its line. They share their quotas.
    family_id: Mapped[str | None]


class Signer(Base):
    """Has a secret that signs webhooks."""

    __abstract__ = True

    sealed_secret: Mapped[str] = mapped_column(Text)
    # After a rotation, the secret that was replaced signs too for a while.
    sealed_previous_secret: Mapped[str | None] = mapped_column(Text)
    previous_secret_expires_at: Mapped[int | None]


class SessionRow(Base):
    __tablename__ = "sessions"
    __table_args__ = (
        Index(None, "gateway_id", "closed_at"),
        Index(None, "project_id", "deleted_at", "created_unix_ms", "id"),
        Index(
            "ix_sessions_active",
            *("project_id", "deleted_at", "created_unix_ms", "id"),
            sqlite_where=column("closed_at").is_(None),
            postgresql_where=column("closed_at").is_(None),
        ),
        Index(None, "recording", "deleted_at"),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    key_id: Mapped[str | None] = mapped_column(ForeignKey("api_keys.id"))
    # The engine that ran it. `settings` has the model's name as the client gave it.
    engine: Mapped[str]
    settings: Mapped[dict[str, Any]]
    gateway_id: Mapped[str]
    media_id: Mapped[str]
    media_boot_id: Mapped[str]
    # Rises when a resumable session changes hands.
    epoch: Mapped[int] = mapped_column(default=0, server_default="0")
    # How many entries of its journal are stored.
    journal_end: Mapped[int]
    usage_s: Mapped[int]
    created_at: Mapped[int]
    closed_at: Mapped[int | None]
    close_reason: Mapped[str | None]
    # Orders the sessions of one second.
    created_unix_ms: Mapped[int] = mapped_column(
        default=lambda context: 1000 * context.get_current_parameters()["created_at"]
    )
    # Whether what is said in it may be stored. That is settled at its start.
    keeps_text: Mapped[bool] = mapped_column(default=False)
    # It was stored when nothing was ever deleted, and stays until someone asks.
    predates_retention: Mapped[bool] = mapped_column(default=False)
    latency: Mapped[dict[str, Any] | None]
    # "pending" on its gateway's disk, then "stored" or "failed".
    recording: Mapped[str | None]
    # Of its project and its `safety_identifier`.
    safety_digest: Mapped[str | None] = mapped_column(index=True)
    notice_played_at: Mapped[int | None]
    # A deleted session's row stays, for its usage, and holds nothing that the client gave.
    deleted_at: Mapped[int | None]


class ClientSecret(Base):
    """Good for one session, whose ID it has from the start."""

    __tablename__ = "client_secrets"

    session_id: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(unique=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    key_id: Mapped[str | None] = mapped_column(ForeignKey("api_keys.id"))
    config: Mapped[dict[str, Any]]
    expires_at: Mapped[int] = mapped_column(index=True)
    # Its latest Instant Connect ticket.
    ticket_id: Mapped[str | None] = mapped_column(index=True)
    ticket: Mapped[dict[str, Any] | None]
    # The ID of the WebRTC peer that used it, or "websocket".
    spent_by: Mapped[str | None]


class ToolRow(Signer):
    __tablename__ = "tools"
    __table_args__ = (UniqueConstraint("project_id", "name"),)

    # IDs sort by age.
    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    name: Mapped[str]
    description: Mapped[str] = mapped_column(Text)
    parameters: Mapped[dict[str, Any]]
    url: Mapped[str] = mapped_column(Text)
    read_only: Mapped[bool]
    idempotent: Mapped[bool]
    timeout_ms: Mapped[int]
    result_timeout_ms: Mapped[int]
    created_at: Mapped[int]
    updated_at: Mapped[int]


class ToolCallRow(Base):
    """It outlives its tool, and may be written before its session's row."""

    __tablename__ = "tool_calls"
    __table_args__ = (Index(None, "project_id", "created_unix_ms"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    session_id: Mapped[str] = mapped_column(index=True)
    delegation_id: Mapped[str | None]
    tool_id: Mapped[str]
    name: Mapped[str]
    # "running", then perhaps "accepted", then "completed" or "failed".
    status: Mapped[str] = mapped_column(index=True)
    fault: Mapped[str | None]
    attempts: Mapped[int]
    http_status: Mapped[int | None]
    # If not, `arguments` is null and `output` is sealed, and soon erased.
    kept: Mapped[bool]
    arguments: Mapped[str | None] = mapped_column(Text)
    output: Mapped[str | None] = mapped_column(Text)
    created_unix_ms: Mapped[int]
    deadline_unix_ms: Mapped[int]
    finished_unix_ms: Mapped[int | None] = mapped_column(index=True)
