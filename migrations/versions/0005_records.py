"""What sessions leave behind: messages, activity, journals, metadata and recordings."""

import hashlib
import json
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

text, number = sa.String(128), sa.BigInteger
_BATCH_ROWS = 1_000


def _added_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("created_unix_ms", number, nullable=False, server_default="0"),
        sa.Column("keeps_text", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("predates_retention", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("latency", sa.JSON),
        sa.Column("recording", text),
        sa.Column("deleted_at", number),
    ]


def _session_id() -> sa.Column[str]:
    return sa.Column("session_id", text, sa.ForeignKey("sessions.id"), primary_key=True)


def upgrade() -> None:
    for column in _added_columns():
        op.add_column("sessions", column)
    op.execute("UPDATE sessions SET created_unix_ms = created_at * 1000, predates_retention = TRUE")
    op.drop_index("ix_sessions_project_id", "sessions")
    listed = ["project_id", "deleted_at", "created_unix_ms", "id"]
    op.create_index("ix_sessions_project_id", "sessions", listed)
    active = sa.column("closed_at").is_(None)
    op.create_index(
        "ix_sessions_active", "sessions", listed, sqlite_where=active, postgresql_where=active
    )
    op.create_index("ix_sessions_recording", "sessions", ["recording", "deleted_at"])
    op.create_table(
        "messages",
        _session_id(),
        sa.Column("position", number, primary_key=True),
        sa.Column("id", text, nullable=False),
        sa.Column("kind", text, nullable=False),
        sa.Column("role", text, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("start_ms", number, nullable=False),
        sa.Column("end_ms", number, nullable=False),
        sa.Column("interrupted", sa.Boolean, nullable=False),
    )
    op.create_table(
        "activities",
        _session_id(),
        sa.Column("id", text, primary_key=True),
        sa.Column("position", number, nullable=False),
        sa.Column("kind", text, nullable=False),
        sa.Column("fields", sa.JSON, nullable=False),
    )
    op.create_table(
        "journal_entries",
        _session_id(),
        sa.Column("position", number, primary_key=True),
        sa.Column("kind", text, nullable=False),
        sa.Column("fields", sa.JSON, nullable=False),
    )
    metadata = op.create_table(
        "session_metadata",
        _session_id(),
        sa.Column("digest", text, primary_key=True),
        sa.Column("created_unix_ms", number, nullable=False),
    )
    op.create_index(
        "ix_session_metadata_digest",
        "session_metadata",
        ["digest", "created_unix_ms", "session_id"],
    )
    if not op.get_context().as_sql:
        _index_metadata(metadata)


def _index_metadata(metadata: sa.Table) -> None:
    """So that filters find the sessions of before."""
    names = "id", "project_id", "created_unix_ms"
    sessions = sa.table("sessions", *map(sa.column, names), sa.column("settings", sa.JSON))
    batch, after = sa.select(sessions).order_by(sessions.c.id).limit(_BATCH_ROWS), ""
    while rows := op.get_bind().execute(batch.where(sessions.c.id > after)).all():
        pairs = [
            {
                "session_id": row.id,
                "digest": _digest(row.project_id, name, value),
                "created_unix_ms": row.created_unix_ms,
            }
            for row in rows
            for name, value in (row.settings.get("antiphon", {}).get("metadata") or {}).items()
        ]
        op.bulk_insert(metadata, pairs)
        after = rows[-1].id


def _digest(project_id: str, name: str, value: Any) -> str:
    spelled = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return hashlib.sha256(json.dumps([project_id, name, spelled]).encode()).hexdigest()[:32]


def downgrade() -> None:
    for table in "session_metadata", "journal_entries", "activities", "messages":
        op.drop_table(table)
    op.drop_index("ix_sessions_recording", "sessions")
    op.drop_index("ix_sessions_active", "sessions")
    op.drop_index("ix_sessions_project_id", "sessions")
    op.create_index("ix_sessions_project_id", "sessions", ["project_id"])
    for column in _added_columns():
        op.drop_column("sessions", column.name)
