"""A project's registered tools, and their secrets."""

import base64
import secrets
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
from antiphon.api.store.tables import ToolRow
from antiphon.api.store.vault import Vault


class Registry:
    """Every method blocks on the database."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def create(self, project_id: str, fields: CreateTool) -> tuple[ToolRow, str]:
        secret, now_s = _new_secret(), int(time.time())
        row = ToolRow(
            id=f"tool_{uuid.uuid7().hex}",
            project_id=project_id,
            sealed_secret=self._vault.seal(secret),
            created_at=now_s,
            updated_at=now_s,
            **dict(fields),
        )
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
        secret, now_s = _new_secret(), int(time.time())
        with self._database.begin() as db:
            row = _own(db, project_id, tool_id)
            row.sealed_previous_secret = row.sealed_secret if overlap_s else None
            row.previous_secret_expires_at = now_s + overlap_s if overlap_s else None
            row.sealed_secret, row.updated_at = self._vault.seal(secret), now_s
        return row, secret

    def secrets(self, row: ToolRow, unix_s: float) -> list[str]:
        """Those that sign at that time, and that we can open."""
        overlaps = unix_s < (row.previous_secret_expires_at or 0)
        sealed = [row.sealed_secret, row.sealed_previous_secret if overlaps else None]
        return [secret for one in sealed if one and (secret := self._vault.open(one))]


def _new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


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
