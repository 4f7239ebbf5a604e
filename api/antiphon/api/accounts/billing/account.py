"""A project's account as the operator sets it, and as both see it."""

from typing import Any

from antiphon.api.accounts import audit
from antiphon.api.accounts.billing import plans, standing
from antiphon.api.accounts.billing.periods import month_start
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import Account, UsageMonth
from antiphon.api.store.database import Database


def find(database: Database, project_id: str) -> Account:
    with database() as db:
        return db.get(Account, project_id) or Account(project_id=project_id)


def assign_plan(database: Database, actor: str, project_id: str, plan_id: str | None) -> None:
    """None is the default plan."""
    with database.begin() as db:
        account = standing.lock_account(db, project_id)
        if account.subscription_status in standing.LIVE:
            message = (
                "The project's plan follows its Stripe subscription. With Stripe configured it can "
                "move to another plan, and to have none it must cancel."
            )
            raise ProtocolError("billing_conflict", message, "plan")
        if changes := audit.apply(account, {"plan_id": plan_id and plans.get(db, plan_id).id}):
            audit.record(db, actor, "billing.updated", project_id, project_id, changes=changes)


def set_suspended(database: Database, actor: str, project_id: str, suspended: bool) -> None:
    """Reinstating also lifts a hold for payment, until the subscription's status next changes."""
    holds = {"held_by_operator": suspended} | ({} if suspended else {"held_for_payment": False})
    with database.begin() as db:
        if audit.apply(standing.lock_account(db, project_id), holds):
            kind = "billing.suspended" if suspended else "billing.reinstated"
            audit.record(db, actor, kind, project_id, project_id)


def describe(database: Database, project_id: str, now_s: float) -> dict[str, Any]:
    with database() as db:
        account = db.get(Account, project_id) or Account()
        plan, currency = standing.plan_of(db, account), plans.currency(db)
        month = db.get(UsageMonth, (project_id, month_start(now_s))) or UsageMonth()
    holds = {"operator": account.held_by_operator, "payment": account.held_for_payment}
    subscription = {"id": account.subscription_id, "status": account.subscription_status}
    counts = "seconds", "included_seconds", "amount_micros"
    return {
        "object": "billing",
        "project_id": project_id,
        "currency": currency,
        "plan": plan and plans.describe(plan),
        "suspended": any(holds.values()),
        "suspended_for": [reason for reason, held in holds.items() if held],
        "month": {"start_time": month_start(now_s)}
        | {name: getattr(month, name) or 0 for name in counts},
        "stripe_customer_id": account.customer_id,
        "subscription": subscription if account.subscription_id else None,
    }
