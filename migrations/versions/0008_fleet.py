"""The leases of workers and gateways, and their approved configurations."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("id", sa.String(128), primary_key=True),
        sa.Column("private_to", sa.String(128), primary_key=True),
        *(
            sa.Column(name, sa.String(128), nullable=False)
            for name in ("role", "region", "version", "secret_tag", "duty")
        ),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("capacity", sa.JSON, nullable=False),
        sa.Column("sessions", sa.JSON, nullable=False),
        sa.Column("configuration", sa.JSON),
        sa.Column("expires_unix_ms", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "baselines",
        sa.Column("fingerprint", sa.String(128), primary_key=True),
        sa.Column("role", sa.String(128), nullable=False),
        sa.Column("fields", sa.JSON, nullable=False),
        sa.Column("actor", sa.String(128), nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "salts",
        sa.Column("purpose", sa.String(128), primary_key=True),
        sa.Column("salt", sa.String(128), nullable=False),
    )


def downgrade() -> None:
    for table in "salts", "baselines", "leases":
        op.drop_table(table)
