"""Turns what happened into outbox rows, one for each endpoint that wants to hear of it.

An event holds IDs and numbers alone, so the outbox never has anything to forget.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args

from sqlalchemy import select
from sqlalchemy.orm import Session

from antiphon.api.accounts.billing.periods import month_start
from antiphon.api.accounts.quotas.subjects import Gauge
from antiphon.api.conversation.journal import Ended, JournalEntry, Message, Started
from antiphon.api.outbox.queue import enqueue
from antiphon.api.store.account_tables import EndpointRow
from antiphon.api.store.database import Database
from antiphon.api.store.tables import SessionRow

KIND = "webhook"
THRESHOLDS_PERCENT = (80, 100)
_MOST_REMEMBERED = 100_000

type EventType = Literal[
    "antiphon.session.started",
    "antiphon.session.ended",
    "antiphon.message.finalized",
    "antiphon.transcript.finalized",
    "antiphon.quota.threshold",
    "live.transport.connected",
]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType.__value__)
type Event = dict[str, Any]


def new_event(kind: EventType, cause: str, unix_s: float, data: dict[str, Any]) -> Event:
    """The same `cause` gives the same ID, on any gateway."""
    head = {"id": _stable_id("evt", kind, cause), "object": "event", "type": kind}
    return head | {"created_at": int(unix_s), "data": data}


def announce(db: Session, project_id: str, events: Sequence[Event]) -> None:
    wanted = select(EndpointRow.id, EndpointRow.event_types).filter_by(project_id=project_id)
    for endpoint_id, event_types in db.execute(wanted).all() if events else ():
        for event in events:
            if event["type"] in event_types:
                row_id = _stable_id("wh", event["id"], endpoint_id)
                enqueue(db, row_id, KIND, endpoint_id, project_id, event)


def announce_entries(db: Session, row: SessionRow, entries: Sequence[JournalEntry]) -> None:
    announce(db, row.project_id, [event for one in entries for event in events_of(row, one)])


def events_of(row: SessionRow, entry: JournalEntry) -> Iterator[Event]:
    which: dict[str, Any] = {"session_id": row.id}
    about = which | {"project_id": row.project_id, "key_id": row.key_id, "model": row.engine}
    has_text = row.keeps_text and row.deleted_at is None
    match entry:
        case Started():
            data = about | {"transport": entry.transport}
            yield new_event("antiphon.session.started", row.id, entry.unix_s, data)
            if entry.transport == "webrtc":
                data = which | {"type": "webrtc"}
                yield new_event("live.transport.connected", row.id, entry.unix_s, data)
        case Message(kind="message") if has_text:
            cause, unix_s = f"{row.id} {entry.id}", row.created_at + entry.end_ms / 1000
            data = about | {"message_id": entry.id, "role": entry.role}
            yield new_event("antiphon.message.finalized", cause, unix_s, data)
        case Ended():
            end = {"close_reason": entry.reason, "usage": {"seconds": entry.seconds}}
            yield new_event("antiphon.session.ended", row.id, entry.unix_s, about | end)
            if has_text:
                yield new_event("antiphon.transcript.finalized", row.id, entry.unix_s, about)


def thresholds_of(gauge: Gauge, now_s: float) -> Iterator[Event]:
    subject, month = gauge.subject, month_start(now_s)
    unit = 60 if gauge.quota == "monthly_minutes" else 1
    for percent in THRESHOLDS_PERCENT:
        if 100 * gauge.used >= percent * gauge.most:
            # A quota that is raised has thresholds of its own.
            cause = f"{subject.family_id or subject.project_id} {gauge.quota} {gauge.most}"
            data = {"project_id": subject.project_id, "key_id": subject.key_id}
            amounts = {"limit": gauge.most // unit, "used": gauge.used // unit, "percent": percent}
            yield new_event(
                "antiphon.quota.threshold",
                f"{cause} {month} {percent}",
                now_s,
                data | {"quota": gauge.quota, "month_start": month} | amounts,
            )


class Thresholds:
    """The outbox drops repeats. This spares it a write for each of them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._announced: set[str] = set()

    def announce(self, gauges: Iterable[Gauge], now_s: float) -> None:
        if len(self._announced) > _MOST_REMEMBERED:
            self._announced.clear()
        for gauge in gauges:
            for event in thresholds_of(gauge, now_s):
                if event["id"] not in self._announced:
                    with self._database.begin() as db:
                        announce(db, gauge.subject.project_id, [event])
                    self._announced.add(event["id"])


def _stable_id(prefix: str, *parts: str) -> str:
    return f"{prefix}_{hashlib.sha256(' '.join(parts).encode()).hexdigest()[:32]}"
