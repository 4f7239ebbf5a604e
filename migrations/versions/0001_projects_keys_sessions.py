"""Projects, keys and sessions."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    text = sa.String(128)
    op.create_table(
        "projects",
        sa.Column("id", text, primary_key=True),
        sa.Column("name", text, nullable=False, unique=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", text, primary_key=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("sha256", text, nullable=False, unique=True),
        sa.Column("hint", text, nullable=False),
        sa.Column("adopted", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("revoked_at", sa.BigInteger),
    )
    op.create_index("ix_api_keys_project_id", "api_keys", ["project_id"])
    op.create_table(
        "sessions",
        sa.Column("id", text, primary_key=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("key_id", text, sa.ForeignKey("api_keys.id")),
        sa.Column("engine", text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("gateway_id", text, nullable=False),
        sa.Column("media_id", text, nullable=False),
        sa.Column("media_boot_id", text, nullable=False),
        sa.Column("journal_end", sa.BigInteger, nullable=False),
        sa.Column("usage_s", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("close_reason", text),
    )
    op.create_index("ix_sessions_project_id", "sessions", ["project_id"])
    op.create_index("ix_sessions_gateway_id", "sessions", ["gateway_id", "closed_at"])


def downgrade() -> None:
    for table in "sessions", "api_keys", "projects":
        op.drop_table(table)
