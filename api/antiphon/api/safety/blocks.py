"""The end users who may not call a project, each known by the digest of their identifier."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.accounts import audit, projects
from antiphon.api.fleet.follower import Follower
from antiphon.api.protocol.errors import ProtocolError, blocked, excerpt
from antiphon.api.safety.identifiers import digest
from antiphon.api.store.database import Database
from antiphon.api.store.safety_tables import BlockRow
from antiphon.api.store.sessions import write_locked
from antiphon.api.store.tables import SessionRow

ENFORCE_INTERVAL_S = 0.25
_PREFIX = "block_"


def add(
    database: Database,
    actor: str | None,
    project_id: str,
    identifier: str,
    session_id: str | None = None,
    categories: Sequence[str] = (),
) -> BlockRow:
    """One that exists is left as it is."""
    key = digest(project_id, identifier)
    with write_locked(database) as db:
        projects.get(db, project_id, lock=True)
        if (row := db.get(BlockRow, key)) is None:
            about: dict[str, Any] = {"session_id": session_id, "categories": list(categories)}
            row = BlockRow(digest=key, project_id=project_id, created_at=int(time.time()), **about)
            db.add(row)
            audit.record(db, actor, "safety_block.created", project_id, _PREFIX + key, **about)
    return row


def lift(database: Database, actor: str | None, project_id: str, block_id: str) -> None:
    with database.begin() as db:
        row = db.get(BlockRow, block_id.removeprefix(_PREFIX)) if block_id.isprintable() else None
        if row is None or row.project_id != project_id:
            raise ProtocolError("not_found", f"There is no block '{excerpt(block_id)}'.")
        db.delete(row)
        audit.record(db, actor, "safety_block.deleted", project_id, _PREFIX + row.digest)


def page(
    database: Database, project_id: str, identifier: str | None, after: str | None, limit: int
) -> Sequence[BlockRow]:
    query = select(BlockRow).filter_by(project_id=project_id).order_by(BlockRow.digest)
    query = query.where(BlockRow.digest > (after or "").removeprefix(_PREFIX)).limit(limit)
    if identifier is not None:
        query = query.filter_by(digest=digest(project_id, identifier))
    with database() as db:
        return db.scalars(query).all()


def describe(row: BlockRow) -> dict[str, Any]:
    names = "project_id", "session_id", "categories", "created_at"
    head = {"id": _PREFIX + row.digest, "object": "safety_block"}
    return head | {name: getattr(row, name) for name in names}


async def refuse_blocked(database: Database, project_id: str, identifier: str | None) -> None:
    if identifier:
        found = await asyncio.to_thread(page, database, project_id, identifier, None, 1)
        if found:
            raise blocked()


async def enforce(database: Database, gateway_id: str, followers: Mapping[str, Follower]) -> None:
    """Ends the calls of blocked users, and those that were deleted through another gateway.

    On a WebSocket the identifier goes straight to media, so this is where api first sees it.
    """
    is_blocked = BlockRow.digest.is_not(None)
    query = select(SessionRow.id, SessionRow.media_id, is_blocked)
    query = query.filter_by(gateway_id=gateway_id, closed_at=None)
    query = query.outerjoin(BlockRow, BlockRow.digest == SessionRow.safety_digest)
    query = query.where(is_blocked | SessionRow.deleted_at.is_not(None))

    def find() -> list[tuple[str, str, bool]]:
        with database() as db:
            return list(db.execute(query))

    while True:
        await asyncio.sleep(ENFORCE_INTERVAL_S)
        with suppress(SQLAlchemyError):
            for session_id, media_id, by_block in await asyncio.to_thread(find):
                if follower := followers.get(media_id):
                    await follower.hang_up(session_id, by_block)
