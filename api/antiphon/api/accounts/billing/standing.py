"""Which plan a project is on, and whether it may start calls."""

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from antiphon.api.store.billing_tables import Account, PlanRow
from antiphon.api.store.database import upsert

# A subscription's statuses. Stripe goes on invoicing in all of these.
PAID = ("active", "trialing")
LIVE = (*PAID, "past_due", "unpaid", "paused")


def plan_of(db: Session, account: Account | None) -> PlanRow | None:
    if account and account.plan_id:
        return db.get(PlanRow, account.plan_id)
    return db.scalar(select(PlanRow).where(PlanRow.default))


def is_suspended(db: Session, project_id: str) -> bool:
    held = or_(Account.held_by_operator, Account.held_for_payment)
    return bool(db.scalar(select(held).where(Account.project_id == project_id)))


def lock_account(db: Session, project_id: str) -> Account:
    """Makes it if need be. Other writers wait until the transaction ends."""
    db.execute(upsert(db, Account).values(project_id=project_id).on_conflict_do_nothing())
    return db.get_one(Account, project_id, with_for_update=True)
