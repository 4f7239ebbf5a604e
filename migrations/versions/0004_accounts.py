"""Projects' settings, keys' scopes, quotas, the audit trail, the outbox and event webhooks."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

text, number = sa.String(128), sa.BigInteger


def _added_columns() -> dict[str, list[sa.Column[Any]]]:
    return {
        "projects": [
            sa.Column("archived_at", number),
            sa.Column("limits", sa.JSON, nullable=False, server_default="{}"),
            sa.Column("retention_days", number, nullable=False, server_default="30"),
            sa.Column("keep_transcripts", sa.Boolean, nullable=False, server_default=sa.true()),
        ],
        "api_keys": [
            *_key_columns(),
            sa.Column("scopes", sa.JSON),
            sa.Column("limits", sa.JSON, nullable=False, server_default="{}"),
            sa.Column("family_id", text),
        ],
    }


def _key_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("name", text, nullable=False, server_default=""),
        sa.Column("expires_at", number),
        sa.Column("last_used_at", number),
        sa.Column("replaced_by", text),
    ]


def upgrade() -> None:
    for table, columns in _added_columns().items():
        for column in columns:
            op.add_column(table, column)
    op.create_table(
        "operator_keys",
        sa.Column("id", text, primary_key=True),
        sa.Column("sha256", text, nullable=False, unique=True),
        sa.Column("hint", text, nullable=False),
        sa.Column("adopted", sa.Boolean, nullable=False),
        sa.Column("created_at", number, nullable=False),
        sa.Column("revoked_at", number),
        *_key_columns(),
    )
    op.create_table(
        "audit_entries",
        sa.Column("id", text, primary_key=True),
        sa.Column("created_at", number, nullable=False),
        sa.Column("actor", text, nullable=False),
        sa.Column("type", text, nullable=False),
        sa.Column("project_id", text),
        sa.Column("target_id", text, nullable=False),
        sa.Column("details", sa.JSON, nullable=False),
    )
    op.create_index("ix_audit_entries_project_id", "audit_entries", ["project_id", "id"])
    op.create_table(
        "slots",
        sa.Column("session_id", text, primary_key=True),
        sa.Column("project_id", text, nullable=False),
        sa.Column("family_id", text),
        sa.Column("gateway_id", text, nullable=False),
        sa.Column("taken_unix_ms", number, nullable=False),
        sa.Column("held_until_unix_ms", number),
    )
    op.create_index("ix_slots_project_id", "slots", ["project_id", "held_until_unix_ms"])
    op.create_index("ix_slots_gateway_id", "slots", ["gateway_id", "held_until_unix_ms"])
    op.create_table(
        "outbox",
        sa.Column("id", text, primary_key=True),
        sa.Column("kind", text, nullable=False),
        sa.Column("lane", text, nullable=False),
        sa.Column("project_id", text, nullable=False),
        sa.Column("payload", sa.JSON, nullable=False),
        sa.Column("status", text, nullable=False),
        sa.Column("attempts", number, nullable=False),
        sa.Column("log", sa.JSON, nullable=False),
        sa.Column("claimed_by", text),
        sa.Column("created_unix_ms", number, nullable=False),
        sa.Column("due_unix_ms", number),
        sa.Column("finished_unix_ms", number),
    )
    op.create_index("ix_outbox_due_unix_ms", "outbox", ["due_unix_ms", "kind", "lane"])
    op.create_index("ix_outbox_lane", "outbox", ["lane", "due_unix_ms"])
    op.create_index("ix_outbox_project_id", "outbox", ["project_id", "kind", "created_unix_ms"])
    op.create_index("ix_outbox_finished_unix_ms", "outbox", ["finished_unix_ms"])
    op.create_table(
        "webhook_endpoints",
        sa.Column("id", text, primary_key=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False, index=True),
        sa.Column("name", text, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("event_types", sa.JSON, nullable=False),
        sa.Column("hint", text, nullable=False),
        sa.Column("sealed_secret", sa.Text, nullable=False),
        sa.Column("sealed_previous_secret", sa.Text),
        sa.Column("previous_secret_expires_at", number),
        sa.Column("created_at", number, nullable=False),
        sa.Column("updated_at", number, nullable=False),
    )


def downgrade() -> None:
    for table in "webhook_endpoints", "outbox", "slots", "audit_entries", "operator_keys":
        op.drop_table(table)
    for table, columns in _added_columns().items():
        for column in columns:
            op.drop_column(table, column.name)
