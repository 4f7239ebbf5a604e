"""The checkpoints of resumable sessions, and the epoch that fences off a session's last owner."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _session_id(table: str) -> sa.Column[str]:
    owner = sa.ForeignKey("sessions.id", name=f"fk_{table}_session_id")
    return sa.Column("session_id", sa.String(128), owner, primary_key=True)


def upgrade() -> None:
    op.add_column("sessions", sa.Column("epoch", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "resumes",
        _session_id("resumes"),
        sa.Column("token_sha256", sa.String(128), nullable=False),
        sa.Column("saved_unix_ms", sa.BigInteger, nullable=False),
        sa.Column("until_unix_ms", sa.BigInteger, nullable=False),
        sa.Column("vacant", sa.Boolean, nullable=False),
        sa.Column("wanted", sa.String(128)),
    )
    op.create_table(
        "checkpoint_parts",
        _session_id("checkpoint_parts"),
        sa.Column("name", sa.String(128), primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def downgrade() -> None:
    op.drop_table("checkpoint_parts")
    op.drop_table("resumes")
    op.drop_column("sessions", "epoch")
