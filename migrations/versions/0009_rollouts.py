"""Kill switches, pinned versions, ramps, shadow runs, and a project's say in being shadowed."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    text = sa.String(128)
    op.add_column(
        "projects", sa.Column("allow_shadows", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.create_table(
        "switches",
        sa.Column("kind", text, primary_key=True),
        sa.Column("name", text, primary_key=True),
        sa.Column("reason", sa.Text),
        sa.Column("actor", text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "pins",
        sa.Column("engine", text, primary_key=True),
        sa.Column("version", text, nullable=False),
        sa.Column("withdrawn", text),
    )
    for table, own in ("rollouts", "baseline"), ("shadow_runs", "candidate_engine"):
        op.create_table(
            table,
            sa.Column("id", text, primary_key=True),
            sa.Column("engine", text, nullable=False),
            sa.Column("live_engine", text),
            sa.Column("version", text, nullable=False),
            sa.Column("percent", sa.Double, nullable=False),
            sa.Column("state", sa.JSON, nullable=False),
            sa.Column("created_at", sa.BigInteger, nullable=False),
            sa.Column("ended_at", sa.BigInteger),
            sa.Column(own, text, nullable=False),
            sa.UniqueConstraint("live_engine", name=f"uq_{table}_live_engine"),
        )


def downgrade() -> None:
    for table in "shadow_runs", "rollouts", "pins", "switches":
        op.drop_table(table)
    op.drop_column("projects", "allow_shadows")
