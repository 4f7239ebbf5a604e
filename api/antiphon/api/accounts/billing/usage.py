"""Reads usage: sums by day, key and model, and a session's own entries."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from sqlalchemy import func, select

from antiphon.api.accounts.billing import plans
from antiphon.api.accounts.billing.ledger import COUNTS
from antiphon.api.accounts.billing.periods import date_of, start_of
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import LedgerEntry, UsageDay
from antiphon.api.store.database import Database

GROUPS = {
    "day": UsageDay.day_start,
    "project_id": UsageDay.project_id,
    "key_id": UsageDay.key_id,
    "kind": UsageDay.kind,
    "model": UsageDay.model,
}
FILTERS = ("key_id", "kind", "model")
PARAMETERS = ("start", "end", "group_by", *FILTERS)
MAX_ROWS = 10_000


def summarise(database: Database, query: Mapping[str, str], now_s: float) -> dict[str, Any]:
    """`query` holds `PARAMETERS` as text, and `project_id` unless it is about every project."""
    end = _date(query, "end") or date_of(now_s)
    start = _date(query, "start") or end.replace(day=1)
    if start > end:
        raise ProtocolError("invalid_value", f"'start' is after the end, {end}.", "start")
    names = _groups(query.get("group_by", "day"))
    columns = [GROUPS[name] for name in names]
    sums = (
        select(*columns, *(func.sum(getattr(UsageDay, name)) for name in COUNTS))
        .filter_by(**{name: query[name] for name in ("project_id", *FILTERS) if name in query})
        .where(UsageDay.day_start.between(start_of(start), start_of(end)))
        .group_by(*columns)
    )
    with database() as db:
        rows, currency = db.execute(sums.limit(MAX_ROWS + 1)).all(), plans.currency(db)
    if len(rows) > MAX_ROWS:
        message = f"That gives over {MAX_ROWS} rows. Ask for fewer days, or fewer groups."
        raise ProtocolError("invalid_value", message, "group_by")
    # Sorted here, since the databases order text differently.
    data = [_row(names, row) for row in sorted(map(tuple, rows))]
    return {
        "object": "usage",
        "start": str(start),
        "end": str(end),
        "currency": currency,
        "total": {name: sum(row[name] for row in data) for name in COUNTS},
        "data": data,
    }


def entries(
    database: Database, project_id: str, session_id: str, after: int, limit: int
) -> list[dict[str, Any]]:
    """Oldest first."""
    query = select(LedgerEntry).filter_by(session_id=session_id, project_id=project_id)
    query = query.where(LedgerEntry.number > after).order_by(LedgerEntry.number).limit(limit)
    fields = "session_id", "created_at", "key_id", "kind", "model", "plan_id", *COUNTS
    with database() as db:
        return [
            {"id": str(row.number), "object": "ledger_entry"}
            | {name: getattr(row, name) for name in fields}
            for row in db.scalars(query)
        ]


def _date(query: Mapping[str, str], name: str) -> date | None:
    try:
        return date.fromisoformat(query[name]) if name in query else None
    except ValueError:
        message = f"'{name}' must be a date, such as 2027-01-31."
        raise ProtocolError("invalid_value", message, name) from None


def _groups(given: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in given.split(",")))
    if not set(names) <= GROUPS.keys():
        message = f"'group_by' takes one or more of {', '.join(GROUPS)}, with commas between."
        raise ProtocolError("invalid_value", message, "group_by")
    return names


def _row(names: Sequence[str], values: Sequence[Any]) -> dict[str, Any]:
    row = dict(zip(names, values, strict=False))
    if "day" in row:
        row["day"] = str(date_of(row["day"]))
    if "key_id" in row:
        row["key_id"] = row["key_id"] or None
    return row | dict(zip(COUNTS, map(int, values[len(names) :]), strict=True))
