"""Client secrets and their tickets."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    text = sa.String(128)
    op.create_table(
        "client_secrets",
        sa.Column("session_id", text, primary_key=True),
        sa.Column("sha256", text, nullable=False, unique=True),
        sa.Column("project_id", text, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("key_id", text, sa.ForeignKey("api_keys.id")),
        sa.Column("config", sa.JSON, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("ticket_id", text),
        sa.Column("ticket", sa.JSON),
        sa.Column("spent_by", text),
    )
    op.create_index("ix_client_secrets_expires_at", "client_secrets", ["expires_at"])
    op.create_index("ix_client_secrets_ticket_id", "client_secrets", ["ticket_id"])


def downgrade() -> None:
    op.drop_table("client_secrets")
