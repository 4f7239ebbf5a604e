"""Writes usage to the ledger, in the transaction that stores the journal's entries."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import bindparam, func, insert, select, update
from sqlalchemy.orm import Session

from antiphon.api.accounts.billing import pricing, reports, standing
from antiphon.api.accounts.billing.periods import day_start, month_start
from antiphon.api.conversation.journal import Ended, JournalEntry, Metered, Spent
from antiphon.api.store.billing_tables import Account, Counts, LedgerEntry, UsageDay, UsageMonth
from antiphon.api.store.database import upsert
from antiphon.api.store.tables import SessionRow

# If a whole gateway is lost, so is less than this and the follower's lag.
CHECKPOINT_S = 4
COUNTS = tuple(Counts.__annotations__)
# Every admission runs these, and building a query takes longer than running it.
_PROJECT_TOTALS = select(UsageMonth.seconds, UsageMonth.amount_micros).filter_by(
    project_id=bindparam("project"), month_start=bindparam("month")
)
_KEY_TOTALS = (
    select(func.sum(UsageDay.seconds), func.sum(UsageDay.amount_micros))
    .filter_by(project_id=bindparam("project"), key_id=bindparam("key"))
    .where(UsageDay.day_start.between(bindparam("month"), bindparam("now")))
)


@dataclass(frozen=True)
class Totals:
    seconds: int
    spend_micros: int


def keep_books(
    db: Session,
    row: SessionRow,
    entries: Sequence[JournalEntry],
    clock: Callable[[], float] = time.time,
) -> None:
    spent = [entry for entry in entries if isinstance(entry, Spent)]
    if spent or any(map(_is_checkpoint, entries)):
        charge(db, row, spent, int(clock()))


def charge(db: Session, row: SessionRow, spent: Sequence[Spent], now_s: int) -> None:
    """Adds the tokens, and those of the session's seconds that the ledger lacks."""
    month = _lock_month(db, row.project_id, now_s)
    last = select(LedgerEntry.number, LedgerEntry.session_seconds).filter_by(session_id=row.id)
    last = last.order_by(LedgerEntry.number.desc()).limit(1)
    number, booked_s = db.execute(last).first() or (0, 0)
    account = db.get(Account, row.project_id)
    plan = standing.plan_of(db, account)
    lines: list[tuple[int, dict[str, Any]]] = []
    if (seconds := row.usage_s - booked_s) > 0:
        allowance_s = max(0, 60 * plan.included_minutes - month["included_seconds"]) if plan else 0
        included_s = min(seconds, allowance_s)
        counts = {"seconds": seconds, "included_seconds": included_s}
        parts = pricing.voice_parts(plan, row.engine, seconds - included_s)
        lines.append((parts, {"kind": "voice", "model": row.engine} | counts))
    for one in spent:
        parts = pricing.backend_parts(plan, one) if one.kind == "backend" else 0
        lines.append((parts, {name: getattr(one, name) for name in one.__struct_fields__}))
    for parts, given in lines:
        # The fraction goes on to the next entry, so a month is rounded once, and down.
        amount, month["carry_parts"] = divmod(month["carry_parts"] + parts, pricing.PARTS)
        line: dict[str, Any] = dict.fromkeys(COUNTS, 0) | given | {"amount_micros": amount}
        for name in "seconds", "included_seconds", "amount_micros":
            month[name] += line[name]
        number += 1
        entry = {
            "session_id": row.id,
            "number": number,
            "project_id": row.project_id,
            "key_id": row.key_id,
            "plan_id": plan and plan.id,
            "session_seconds": max(booked_s, row.usage_s),
            "report_id": reports.gather(db, account, line["kind"], amount, now_s),
            "created_at": now_s,
        }
        db.execute(insert(LedgerEntry), entry | line)
        _add_to_day(db, row, line, now_s)
    which = {name: month.pop(name) for name in ("project_id", "month_start")}
    db.execute(update(UsageMonth).filter_by(**which).values(month))


def month_to_date(db: Session, project_id: str, key_id: str | None, now_s: float) -> Totals:
    """The whole project's, if there is no `key_id`."""
    which = {"project": project_id, "key": key_id, "month": month_start(now_s), "now": int(now_s)}
    query = _PROJECT_TOTALS if key_id is None else _KEY_TOTALS
    seconds, spend_micros = db.execute(query, which).first() or (0, 0)
    return Totals(int(seconds or 0), int(spend_micros or 0))


def _is_checkpoint(entry: JournalEntry) -> bool:
    is_due = isinstance(entry, Metered) and entry.seconds % CHECKPOINT_S == 0
    return is_due or isinstance(entry, Ended)


def _lock_month(db: Session, project_id: str, now_s: int) -> dict[str, Any]:
    which = {"project_id": project_id, "month_start": month_start(now_s)}
    empty = dict.fromkeys(("seconds", "included_seconds", "amount_micros", "carry_parts"), 0)
    touch = upsert(db, UsageMonth).on_conflict_do_update(
        index_elements=list(which), set_={"seconds": UsageMonth.seconds}
    )
    return db.execute(touch.returning(*UsageMonth.__table__.c), which | empty).one()._asdict()


def _add_to_day(db: Session, row: SessionRow, line: dict[str, Any], now_s: int) -> None:
    add = upsert(db, UsageDay)
    add = add.on_conflict_do_update(
        index_elements=list(UsageDay.__table__.primary_key),
        set_={name: getattr(UsageDay, name) + add.excluded[name] for name in COUNTS},
    )
    which = {"project_id": row.project_id, "day_start": day_start(now_s)}
    db.execute(add, which | {"key_id": row.key_id or ""} | line)
