"""Customers, Checkout, the portal, and a project's standing as its subscription decides it."""

from contextlib import suppress
from typing import Any

from sqlalchemy import update
from stripe import InvalidRequestError, StripeClient, Subscription, SubscriptionItem

from antiphon.api.accounts import audit
from antiphon.api.accounts.billing import account as accounts
from antiphon.api.accounts.billing.payments import catalog
from antiphon.api.accounts.billing.standing import LIVE, PAID, lock_account
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import Account, PlanRow
from antiphon.api.store.database import Database
from antiphon.api.store.tables import Project

ACTOR = "stripe"


class Subscriptions:
    def __init__(self, database: Database, client: StripeClient) -> None:
        self._database, self._client = database, client

    def checkout(self, project_id: str, plan: PlanRow, success_url: str, cancel_url: str) -> str:
        """Returns the page's URL. Two subscriptions would each bill the same meters, so only the
        newest page stays open, and none does once there is a subscription."""
        client, customer_id = self._client, self._customer(project_id)
        sessions = client.v1.checkout.sessions
        items: list[Any] = [{"price": catalog.fee_price(client, plan), "quantity": 1}]
        items += [{"price": price} for price in catalog.usage_prices(client, plan.currency)]
        made = sessions.create(
            {
                "mode": "subscription",
                "customer": customer_id,
                "client_reference_id": project_id,
                "line_items": items,
                # Its periods are the ledger's months.
                "subscription_data": {
                    "billing_cycle_anchor_config": {
                        "day_of_month": 1,
                        "hour": 0,
                        "minute": 0,
                        "second": 0,
                    }
                },
                "success_url": success_url,
                "cancel_url": cancel_url,
            }
        )
        for other in sessions.list({"customer": customer_id, "status": "open", "limit": 100}).data:
            # It may have been completed meanwhile, which the reading below then shows.
            with suppress(InvalidRequestError):
                if other.id != made.id:
                    sessions.expire(other.id)
        if self.refresh(customer_id):
            sessions.expire(made.id)
            message = "The project has a subscription. Change its plan, or pay in the portal."
            raise ProtocolError("billing_conflict", message)
        assert made.url
        return made.url

    def portal(self, project_id: str, return_url: str | None) -> str:
        if not (customer_id := accounts.find(self._database, project_id).customer_id):
            raise _not_subscribed()
        fields: Any = {"customer": customer_id, "configuration": catalog.portal(self._client)}
        back = {"return_url": return_url} if return_url else {}
        return self._client.v1.billing_portal.sessions.create(fields | back).url

    def change_plan(self, actor: str | None, project_id: str, plan: PlanRow) -> None:
        """Stripe prorates the fee."""
        customer_id = accounts.find(self._database, project_id).customer_id
        if not customer_id or not (live := self.refresh(customer_id)):
            raise _not_subscribed()
        item, price = _fee_item(live[0]), catalog.fee_price(self._client, plan)
        assert item
        self._client.v1.subscriptions.update(
            live[0].id, {"items": [{"id": item.id, "price": price}]}
        )
        self.refresh(customer_id, actor or audit.LOCAL)

    def refresh(self, customer_id: str, actor: str = ACTOR) -> list[Subscription]:
        """Takes the standing from Stripe as it is now, so the order of events is of no account.

        Returns the live subscriptions, the best first.
        """
        begin = update(Account).filter_by(customer_id=customer_id)
        begin = begin.values(readings_begun=Account.readings_begun + 1)
        with self._database.begin() as db:
            begun = db.execute(begin.returning(Account.project_id, Account.readings_begun)).first()
        if begun is None:
            return []
        listed = self._client.v1.subscriptions.list(
            {"customer": customer_id, "status": "all", "limit": 100}
        )
        # One whose first payment never went through has changed nothing.
        ours = [one for one in listed.data if _fee_item(one) and one.status in (*LIVE, "canceled")]
        ours.sort(key=lambda one: (one.status not in PAID, one.status not in LIVE, -one.created))
        if ours:
            self._apply(actor, begun[0], begun[1], ours[0])
        return [one for one in ours if one.status in LIVE]

    def _apply(self, actor: str, project_id: str, reading: int, found: Subscription) -> None:
        with self._database.begin() as db:
            account = lock_account(db, project_id)
            if reading < account.reading_applied:
                return
            account.reading_applied = reading
            state = {"subscription_id": found.id, "subscription_status": found.status}
            changes = audit.apply(account, state)
            if changes and audit.apply(account, {"held_for_payment": found.status not in PAID}):
                kind = "billing.suspended" if account.held_for_payment else "billing.reinstated"
                audit.record(db, ACTOR, kind, project_id, project_id, status=found.status)
            if found.status in LIVE and (item := _fee_item(found)):
                if plan := db.get(PlanRow, item.price.metadata[catalog.PLAN_TAG]):
                    changes |= audit.apply(account, {"plan_id": plan.id})
            elif changes:
                changes |= audit.apply(account, {"plan_id": None})
            if changes:
                audit.record(db, actor, "billing.updated", project_id, project_id, changes=changes)

    def _customer(self, project_id: str) -> str:
        if known := accounts.find(self._database, project_id).customer_id:
            return known
        with self._database() as db:
            name = db.get_one(Project, project_id).name
        made = self._client.v1.customers.create(
            {"name": name, "metadata": {"antiphon_project": project_id}},
            {"idempotency_key": f"antiphon-customer-{project_id}"},
        )
        with self._database.begin() as db:
            account = lock_account(db, project_id)
            account.customer_id = account.customer_id or made.id
            return account.customer_id


def _fee_item(subscription: Subscription) -> SubscriptionItem | None:
    """None for a subscription to something else that the same Stripe account sells."""
    items = subscription["items"].data
    return next((item for item in items if catalog.PLAN_TAG in item.price.metadata), None)


def _not_subscribed() -> ProtocolError:
    return ProtocolError("billing_conflict", "The project has no subscription. Use Checkout first.")
