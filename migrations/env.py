"""Alembic's entry point. `antiphon.api.store.database` supplies the connection."""

from alembic import context

from antiphon.api.store import (  # noqa: F401
    account_tables,
    billing_tables,
    configuration_tables,
    fleet_tables,
    record_tables,
    resume_tables,
    rollout_tables,
    safety_tables,
)
from antiphon.api.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    # SQLite changes a column only by copying its table.
    render_as_batch=True,
)
with context.begin_transaction():
    context.run_migrations()
