"""The audit trail: who changed what, written in the change's own transaction."""

import time
import uuid
from collections.abc import Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from antiphon.api.store.account_tables import AuditEntry
from antiphon.api.store.database import Database

# The actors that are no key.
CLI, SERVER, LOCAL = "cli", "server", "local"
FILTERS = ("project_id", "type", "actor", "target_id")


def record(
    db: Session, actor: str | None, kind: str, project_id: str | None, target_id: str, **about: Any
) -> None:
    """`actor` is a key's ID, or None for the local credential. `about` must hold no secret."""
    db.add(
        AuditEntry(
            id=f"audit_{uuid.uuid7().hex}",
            created_at=int(time.time()),
            actor=actor or LOCAL,
            type=kind,
            project_id=project_id,
            target_id=target_id,
            details=about,
        )
    )


def apply(row: object, values: Mapping[str, Any]) -> dict[str, Any]:
    """Sets them on the row, and returns those that differed, each as it was and as it is."""
    changes = {}
    for name, value in values.items():
        if (before := getattr(row, name)) != value:
            changes[name] = {"from": before, "to": value}
            setattr(row, name, value)
    return changes


def page(
    database: Database, filters: Mapping[str, str], after: str | None, limit: int
) -> list[dict[str, Any]]:
    """Newest first."""
    query = select(AuditEntry).filter_by(**filters).order_by(AuditEntry.id.desc()).limit(limit)
    with database() as db:
        rows = db.scalars(query.where(AuditEntry.id < after) if after else query)
        return [
            {"id": row.id, "object": "audit_log", "effective_at": row.created_at}
            | {name: getattr(row, name) for name in (*FILTERS, "details")}
            for row in rows
        ]
