"""Tool webhooks, and the record of their calls."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    text = sa.String(128)
    op.create_table(
        "tools",
        sa.Column("id", text, primary_key=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("parameters", sa.JSON, nullable=False),
        sa.Column("url", sa.Text, nullable=False),
        sa.Column("read_only", sa.Boolean, nullable=False),
        sa.Column("idempotent", sa.Boolean, nullable=False),
        sa.Column("timeout_ms", sa.BigInteger, nullable=False),
        sa.Column("result_timeout_ms", sa.BigInteger, nullable=False),
        sa.Column("sealed_secret", sa.Text, nullable=False),
        sa.Column("sealed_previous_secret", sa.Text),
        sa.Column("previous_secret_expires_at", sa.BigInteger),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("updated_at", sa.BigInteger, nullable=False),
        sa.UniqueConstraint("project_id", "name"),
    )
    op.create_table(
        "tool_calls",
        sa.Column("id", text, primary_key=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("session_id", text, nullable=False),
        sa.Column("delegation_id", text),
        sa.Column("tool_id", text, nullable=False),
        sa.Column("name", text, nullable=False),
        sa.Column("status", text, nullable=False),
        sa.Column("fault", text),
        sa.Column("attempts", sa.BigInteger, nullable=False),
        sa.Column("http_status", sa.BigInteger),
        sa.Column("kept", sa.Boolean, nullable=False),
        sa.Column("arguments", sa.Text),
        sa.Column("output", sa.Text),
        sa.Column("created_unix_ms", sa.BigInteger, nullable=False),
        sa.Column("deadline_unix_ms", sa.BigInteger, nullable=False),
        sa.Column("finished_unix_ms", sa.BigInteger),
    )
    op.create_index("ix_tool_calls_project_id", "tool_calls", ["project_id", "created_unix_ms"])
    for column in "session_id", "status", "finished_unix_ms":
        op.create_index(f"ix_tool_calls_{column}", "tool_calls", [column])


def downgrade() -> None:
    op.drop_table("tool_calls")
    op.drop_table("tools")
