"""What the stored ramps and shadow runs share: one lock, one clock, and how they are found."""

import uuid
from collections.abc import Callable
from typing import Any

import msgspec
from sqlalchemy import func, select, text
from sqlalchemy.orm import Session

from antiphon.api.fleet import leases
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database
from antiphon.api.store.rollout_tables import RolloutRow, ShadowRow, Trial

_LOCK = int.from_bytes(b"rollouts")
_NAMES = {RolloutRow: "rollout", ShadowRow: "shadow run"}

# From a row and the time.
type Describe[T] = Callable[[T, float], dict[str, Any]]


def lock(db: Session, *, wait: bool = True) -> bool:
    """Call it first in a transaction. Without `wait` it is False if another has the lock."""
    if db.get_bind().dialect.name == "sqlite":
        db.execute(text("BEGIN IMMEDIATE"))
        return True
    take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
    return db.scalar(select(take(_LOCK))) is not False


def now_s(db: Session) -> float:
    """The database's time, so that a gateway whose clock is ahead cuts no stage short."""
    return db.scalars(select(leases.now_ms(db))).one() / 1000


def conflict(message: str) -> ProtocolError:
    return ProtocolError("rollout_conflict", message)


def new_row[T: Trial](db: Session, table: type[T], prefix: str, engine: str, **more: Any) -> T:
    about = {"engine": engine, "live_engine": engine, "created_at": int(now_s(db))}
    db.add(row := table(id=f"{prefix}_{uuid.uuid7().hex}", **about, **more))
    return row


def live[T: Trial](db: Session, table: type[T]) -> list[T]:
    return list(db.scalars(select(table).where(table.live_engine.is_not(None))))


def get[T: Trial](db: Session, table: type[T], id_or_engine: str) -> T:
    """An engine's name stands for its latest."""
    which = id_or_engine.strip().lower()
    query = select(table).where((table.id == which) | (table.engine == which))
    newest = query.order_by(table.live_engine.is_(None), table.id.desc()).limit(1)
    if (row := db.scalar(newest)) is None:
        message = f"No {_NAMES[table]} has the ID or the engine '{excerpt(id_or_engine)}'."
        raise ProtocolError("not_found", message)
    return row


def show[T: Trial](
    database: Database, table: type[T], describe: Describe[T], which: str
) -> dict[str, Any]:
    with database() as db:
        return describe(get(db, table, which), now_s(db))


def page[T: Trial](
    database: Database, table: type[T], describe: Describe[T], after: str | None, limit: int
) -> list[dict[str, Any]]:
    """Newest first."""
    query = select(table).order_by(table.id.desc()).limit(limit)
    with database() as db:
        at_s = now_s(db)
        rows = db.scalars(query.where(table.id < after) if after else query)
        return [describe(row, at_s) for row in rows]


def read[S](row: Trial, kind: type[S]) -> S:
    return msgspec.convert(row.state, kind, str_keys=True)


def plain(state: msgspec.Struct) -> Any:
    return msgspec.to_builtins(state, str_keys=True)
