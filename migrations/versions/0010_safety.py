"""Opening notices, blocks, and the digest by which a safety_identifier's sessions are found."""

import hashlib
import json

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_BATCH_SESSIONS = 1_000


def upgrade() -> None:
    text = sa.String(128)
    op.add_column("projects", sa.Column("opening_notice", sa.Text))
    op.add_column("sessions", sa.Column("safety_digest", text))
    op.add_column("sessions", sa.Column("notice_played_at", sa.BigInteger))
    op.create_index("ix_sessions_safety_digest", "sessions", ["safety_digest"])
    project = sa.ForeignKey("projects.id", name="fk_safety_blocks_project_id")
    op.create_table(
        "safety_blocks",
        sa.Column("digest", text, primary_key=True),
        sa.Column("project_id", text, project, nullable=False),
        sa.Column("session_id", text),
        sa.Column("categories", sa.JSON, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_index("ix_safety_blocks_project_id", "safety_blocks", ["project_id", "digest"])
    _digest_stored_sessions()


def _digest_stored_sessions() -> None:
    columns = [sa.column(name, sa.String) for name in ("id", "project_id", "safety_digest")]
    sessions = sa.table("sessions", *columns, sa.column("settings", sa.JSON))
    named = sa.cast(sessions.c.settings, sa.Text).contains("safety_identifier")
    query = sa.select(sessions).where(named).order_by(sessions.c.id).limit(_BATCH_SESSIONS)
    connection, after = op.get_bind(), ""
    while rows := connection.execute(query.where(sessions.c.id > after)).all():
        for row in rows:
            if identifier := row.settings.get("safety_identifier"):
                digest = hashlib.sha256(json.dumps([row.project_id, identifier]).encode())
                change = sa.update(sessions).values(safety_digest=digest.hexdigest()[:32])
                connection.execute(change.where(sessions.c.id == row.id))
        after = rows[-1].id


def downgrade() -> None:
    op.drop_table("safety_blocks")
    op.drop_index("ix_sessions_safety_digest", "sessions")
    op.drop_column("sessions", "notice_played_at")
    op.drop_column("sessions", "safety_digest")
    op.drop_column("projects", "opening_notice")
