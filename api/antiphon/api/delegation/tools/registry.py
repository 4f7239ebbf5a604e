"""A project's registered tools, and their secrets."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from antiphon.api.delegation.tools.limits import MAX_TOOLS
from antiphon.api.delegation.tools.requests import ChangeTool, CreateTool
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database
from antiphon.api.store.signers import renew_secret, signing_secrets
from antiphon.api.store.tables import ToolRow
from antiphon.api.store.vault import Vault


class Registry:
    """Every method blocks on the database."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def create(self, project_id: str, fields: CreateTool) -> tuple[ToolRow, str]:
        now_s = int(time.time())
        row = ToolRow(
            id=f"tool_{uuid.uuid7().hex}",
            project_id=project_id,
            created_at=now_s,
            updated_at=now_s,
            **dict(fields),
        )
        secret = renew_secret(row, self._vault, now_s)
        with _unique(fields.name), self._database.begin() as db:
            db.add(row)
            # Counted after the insert, which on SQLite holds off any other.
            count = select(func.count()).where(ToolRow.project_id == project_id)
            if db.scalars(count).one() > MAX_TOOLS:
                message = f"A project can have {MAX_TOOLS} tools. Delete one first."
                raise ProtocolError("too_many_tools", message)
        return row, secret

    def all(self, project_id: str) -> list[ToolRow]:
        """Oldest first."""
        with self._database() as db:
            return list(db.scalars(select(ToolRow).filter_by(project_id=project_id).order_by("id")))

    def named(self, project_id: str, name: str) -> ToolRow | None:
        with self._database() as db:
            return db.scalar(select(ToolRow).filter_by(project_id=project_id, name=name))

    def get(self, project_id: str, tool_id: str) -> ToolRow:
        with self._database() as db:
            return _own(db, project_id, tool_id)

    def change(self, project_id: str, tool_id: str, fields: ChangeTool) -> ToolRow:
        with _unique(fields.name), self._database.begin() as db:
            row = _own(db, project_id, tool_id)
            for name in fields.model_fields_set:
                setattr(row, name, getattr(fields, name))
            row.updated_at = int(time.time())
        return row

    def delete(self, project_id: str, tool_id: str) -> None:
        with self._database.begin() as db:
            db.delete(_own(db, project_id, tool_id))

    def rotate(self, project_id: str, tool_id: str, overlap_s: int) -> tuple[ToolRow, str]:
        with self._database.begin() as db:
            row = _own(db, project_id, tool_id)
            row.updated_at = int(time.time())
            return row, renew_secret(row, self._vault, row.updated_at, overlap_s)

    def secrets(self, row: ToolRow, unix_s: float) -> list[str]:
        return signing_secrets(row, self._vault, unix_s)


def _own(db: Session, project_id: str, tool_id: str) -> ToolRow:
    row = db.get(ToolRow, tool_id) if tool_id.isprintable() else None
    if row is None or row.project_id != project_id:
        raise ProtocolError("not_found", f"There is no tool '{excerpt(tool_id)}'.")
    return row


@contextmanager
def _unique(name: str | None) -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        message = f"This project already has a tool named '{name}'. Change or delete that one."
        raise ProtocolError("tool_exists", message, "name") from None
