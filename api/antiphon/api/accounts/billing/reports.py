"""What Stripe is to be told. A report gathers a customer's charges, then becomes one meter event.

The meters count micros. So the ledger alone decides what anything costs, and an invoice cannot
differ from it by a rounding rule, a change of plan or a price that was never copied to Stripe.
"""

import uuid

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from antiphon.api.accounts.billing.periods import day_start
from antiphon.api.accounts.billing.standing import LIVE
from antiphon.api.outbox.queue import enqueue
from antiphon.api.store.billing_tables import Account, MeterReport
from antiphon.api.store.database import Database

KIND = "meter_event"
METERS = {"voice": "antiphon_voice_micros", "backend": "antiphon_backend_micros"}
GATHER_S = 5
# Stripe finalises an invoice an hour after its period, and bills nothing that comes later.
MAX_BACKDATING_S = 30 * 60


def gather(db: Session, account: Account | None, kind: str, amount: int, now_s: int) -> str | None:
    """Returns the report that the charge is in. A project without a subscription has none."""
    if not (amount and account and account.customer_id and account.subscription_status in LIVE):
        return None
    unsent = MeterReport.first_sent_at.is_(None)
    latest = (
        select(MeterReport.id)
        .filter_by(customer_id=account.customer_id, meter=METERS[kind])
        .where(MeterReport.timestamp >= max(day_start(now_s), now_s - 2 * GATHER_S), unsent)
        .limit(1)
        .scalar_subquery()
    )
    # `unsent` again, because PostgreSQL tests only that anew after waiting for `seal`.
    grow = update(MeterReport).where(MeterReport.id == latest, unsent).returning(MeterReport.id)
    grow = grow.values(amount_micros=MeterReport.amount_micros + amount)
    return db.scalar(grow) or begin(db, account, METERS[kind], amount, now_s)


def begin(db: Session, account: Account, meter: str, amount: int, now_s: int) -> str:
    assert account.customer_id
    report = MeterReport(
        id=f"report_{uuid.uuid7().hex}",
        project_id=account.project_id,
        customer_id=account.customer_id,
        meter=meter,
        amount_micros=amount,
        timestamp=now_s,
    )
    db.add(report)
    enqueue(db, report.id, KIND, account.customer_id, account.project_id, {}, GATHER_S)
    return report.id


def seal(database: Database, report_id: str, now_s: int) -> MeterReport:
    """From here on it never changes, so every attempt says the same."""
    unsent = update(MeterReport).filter_by(id=report_id, first_sent_at=None)
    stale = MeterReport.timestamp < now_s - MAX_BACKDATING_S
    with database.begin() as db:
        db.execute(unsent.where(stale).values(timestamp=now_s))
        db.execute(unsent.values(first_sent_at=now_s))
        return db.get_one(MeterReport, report_id)


def settle(database: Database, report_id: str, now_s: int) -> None:
    with database.begin() as db:
        unsettled = update(MeterReport).filter_by(id=report_id, settled_at=None)
        db.execute(unsettled.values(settled_at=now_s))
