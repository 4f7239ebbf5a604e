"""Which plan a project is on, and whether it may start calls."""

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from antiphon.api.store.billing_tables import Account, PlanRow
from antiphon.api.store.database import upsert

# A subscription's statuses. Stripe goes on invoicing in all of these.
PAID = ("active", "trialing")
LIVE = (*PAID, "past_due", "unpaid", "paused")
_IS_HELD = select(Account.held_by_operator | Account.held_for_payment).where(
    Account.project_id == bindparam("project")
)


def plan_of(db: Session, account: Account | None) -> PlanRow | None:
    if account and account.plan_id:
        return db.get(PlanRow, account.plan_id)
    return db.scalar(select(PlanRow).where(PlanRow.default))


def is_suspended(db: Session, project_id: str) -> bool:
    return bool(db.scalar(_IS_HELD, {"project": project_id}))


def lock_account(db: Session, project_id: str) -> Account:
    """Makes it if need be. Other writers wait until the transaction ends."""
    db.execute(upsert(db, Account).values(project_id=project_id).on_conflict_do_nothing())
    return db.get_one(Account, project_id, with_for_update=True)
