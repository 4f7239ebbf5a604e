"""Admits sessions, and counts them in the one place that all gateways share.

A slot is a lease, which its gateway renews while media has the call. So those of a dead gateway
come back by themselves, and any that were lost are made again from what is really running.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cache

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    and_,
    bindparam,
    delete,
    func,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.orm import Session

from antiphon.api.accounts import keys
from antiphon.api.accounts.quotas import subjects
from antiphon.api.accounts.quotas.subjects import Subject
from antiphon.api.conversation.journal import Caller, Ended, JournalEntry
from antiphon.api.fleet.control import Grant
from antiphon.api.protocol.errors import QuotaError
from antiphon.api.protocol.limits import MAX_SESSION_S
from antiphon.api.store.account_tables import Slot
from antiphon.api.store.database import Database, upsert
from antiphon.api.store.tables import ApiKey, Project, SessionRow

LEASE_MS = 10_000
RENEW_BELOW_MS = 7_000
WINDOW_MS = 60_000
# Nobody knows when a call will end.
FULL_RETRY_S = 1
_COUNTED = frozenset({"concurrent_sessions", "starts_per_minute"})


class Full(QuotaError):
    """Every slot is taken, though perhaps by a call that has just ended."""


def admit(
    database: Database, gateway_id: str, session_id: str, caller: Caller, now_s: float
) -> Grant:
    """Raises why the session may not start."""
    now_ms = int(now_s * 1000)
    with database.begin() as db:
        key = db.get_one(ApiKey, caller.key_id) if caller.key_id else None
        subjects.check_key(key, now_s)
        subjects.check_standing(db, caller.project_id)
        project = db.get_one(Project, caller.project_id)
        both = subjects.subjects_of(project, key)
        for subject in both:
            for gauge in subjects.gauges(db, subject, now_s):
                if gauge.used >= gauge.most:
                    raise gauge.error(now_s)
        # With nothing to count, no start waits for a write. `settle` makes the slot later.
        if any(subject.limits.keys() & _COUNTED for subject in both):
            # On SQLite the write holds off other gateways, and on PostgreSQL the lock does.
            _hold(db, gateway_id, session_id, caller, key, now_ms)
            lock = select(Project.id).filter_by(id=caller.project_id)
            db.execute(lock.with_for_update(key_share=True))
            which = {"project": caller.project_id, "family": both[-1].family_id}
            counts = db.execute(_census(), which | {"gateway": gateway_id, "now_ms": now_ms}).one()
            for subject, recent in zip(both, counts[:2], strict=False):
                _check_rate(db, subject, recent, now_ms)
            for subject, held in zip(both, counts[2:], strict=False):
                _check_room(subject, held)
    longest_s = min(subject.limits.get("session_seconds", MAX_SESSION_S) for subject in both)
    return Grant(longest_s, project.opening_notice or "")


def withdraw(database: Database, session_id: str) -> None:
    """For a start that failed, which counts for nothing."""
    with database.begin() as db:
        db.execute(delete(Slot).filter_by(session_id=session_id))


def release_at_end(db: Session, row: SessionRow, entries: Sequence[JournalEntry]) -> None:
    """So that a session whose record says closed holds no slot."""
    if isinstance(entries[-1], Ended):
        db.execute(update(Slot).filter_by(session_id=row.id).values(held_until_unix_ms=None))


def held_by(database: Database, gateway_id: str) -> dict[str, int]:
    """Each session's lease."""
    query = select(Slot.session_id, Slot.held_until_unix_ms)
    with database() as db:
        rows = db.execute(query.where(_is_held_by(gateway_id)))
        return {session_id: until_ms or 0 for session_id, until_ms in rows}


def settle(
    database: Database,
    gateway_id: str,
    now_ms: int,
    *,
    release: Collection[str],
    renew: Collection[str],
    add: Mapping[str, Caller],
) -> None:
    """Never waits for one slot while it has another, which could deadlock `release_at_end`."""
    # A session that has moved to another gateway has taken its slot along.
    ours = _is_held_by(gateway_id)
    with database.begin() as db:
        for session_id, caller in add.items():
            key = db.get(ApiKey, caller.key_id) if caller.key_id else None
            _hold(db, gateway_id, session_id, caller, key, now_ms)
        if renew:
            free = select(Slot.session_id).where(Slot.session_id.in_(renew), ours)
            which = Slot.session_id.in_(free.with_for_update(skip_locked=True))
            db.execute(update(Slot).where(which).values(held_until_unix_ms=now_ms + LEASE_MS))
    for session_id in release:
        with database.begin() as db:
            slot = update(Slot).where(Slot.session_id == session_id, ours)
            db.execute(slot.values(held_until_unix_ms=None))


def purge(database: Database, now_ms: int) -> None:
    past_ms = now_ms - WINDOW_MS
    ended = func.coalesce(Slot.held_until_unix_ms, 0) < past_ms
    with database.begin() as db:
        db.execute(delete(Slot).where(ended, Slot.taken_unix_ms < past_ms))


def is_held(now_ms: int | ColumnElement[int]) -> ColumnElement[bool]:
    return Slot.held_until_unix_ms > now_ms


def in_use(database: Database, owner: Project | ApiKey, now_s: float) -> dict[str, int]:
    """How much of each quota it has used, under the quotas' own names."""
    subject, now_ms = Subject.of(owner), int(now_s * 1000)
    with database() as db:
        totals = subjects.month_to_date(db, subject, now_s)
        return {
            "concurrent_sessions": _count(db, subject, is_held(now_ms)),
            "starts_per_minute": _count(db, subject, Slot.taken_unix_ms > now_ms - WINDOW_MS),
            "monthly_minutes": totals.seconds // 60,
            "monthly_spend_micros": totals.spend_micros,
        }


def _is_held_by(gateway_id: str | ColumnElement[str]) -> ColumnElement[bool]:
    """Whether or not its lease has run out."""
    return and_(Slot.gateway_id == gateway_id, Slot.held_until_unix_ms.is_not(None))


def _hold(
    db: Session, gateway_id: str, session_id: str, caller: Caller, key: ApiKey | None, now_ms: int
) -> None:
    # `release_at_end` may run before a slot is made. Then the next `settle` lets it go.
    lease = {"gateway_id": gateway_id, "held_until_unix_ms": now_ms + LEASE_MS}
    whose = {"project_id": caller.project_id, "family_id": key and keys.family(key)}
    slot = {"session_id": session_id, "taken_unix_ms": now_ms} | whose | lease
    db.execute(
        upsert(db, Slot)
        .values(slot)
        .on_conflict_do_update(index_elements=["session_id"], set_=lease)
    )


def _count(db: Session, subject: Subject, condition: ColumnElement[bool]) -> int:
    return db.scalars(select(func.count()).where(subject.owns_slot, condition)).one()


@cache
def _census() -> Select[*tuple[int, ...]]:
    """The project's and the key's recent starts, then their held slots.

    It is one query, built once, because other gateways wait for the lock meanwhile.
    """
    now_ms = bindparam("now_ms", type_=BigInteger)
    recent = Slot.taken_unix_ms > now_ms - WINDOW_MS
    # Our own may have lapsed while the database was away, and we know that we are alive.
    held = or_(is_held(now_ms), _is_held_by(bindparam("gateway")))
    owners = true(), Slot.family_id == bindparam("family")
    counts = [func.count().filter(state, owner) for state in (recent, held) for owner in owners]
    return select(*counts).where(Slot.project_id == bindparam("project"))


def _check_rate(db: Session, subject: Subject, started: int, now_ms: int) -> None:
    if started <= (most := subject.limits.get("starts_per_minute", started)):
        return
    recent = select(Slot.taken_unix_ms).where(
        subject.owns_slot, Slot.taken_unix_ms > now_ms - WINDOW_MS
    )
    # The start that must leave the window before this one, already among them, would fit.
    if taken_ms := db.scalar(recent.order_by(Slot.taken_unix_ms.desc()).offset(most).limit(1)):
        wait_s = min(math.ceil((taken_ms + WINDOW_MS - now_ms) / 1000), WINDOW_MS // 1000)
        message = f"The {subject.name} has reached its limit of {most} session starts a minute."
        raise QuotaError("rate_limit_exceeded", f"{message} Try again in {wait_s} s.", wait_s)


def _check_room(subject: Subject, held: int) -> None:
    if held > (most := subject.limits.get("concurrent_sessions", held)):
        message = f"The {subject.name} has reached its limit of {most} concurrent sessions."
        raise Full("rate_limit_exceeded", f"{message} Try again when one ends.", FULL_RETRY_S)
