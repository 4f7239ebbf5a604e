"""Billing in the api process. Without Stripe, all works but what needs Stripe."""

import asyncio
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from antiphon.api.accounts.billing import account, plans, reports
from antiphon.api.accounts.billing.own_backend import OwnBackends
from antiphon.api.accounts.billing.standing import LIVE
from antiphon.api.accounts.billing.stripe_settings import KEY_VARIABLE, StripeSettings
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.outbox.courier import Courier
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import Database
from antiphon.api.store.vault import open_vault

if TYPE_CHECKING:
    from antiphon.api.accounts.billing.payments.desk import Payments

# They never stop, and stay short enough to make many attempts within a day.
REPORT_DELAYS_S = (1, 2, 5, 15, 60, 300)


class Billing:
    def __init__(
        self, database: Database, sender: Sender, clock: Callable[[], float] = time.time
    ) -> None:
        self.database, self.backends = database, OwnBackends(database, open_vault(), sender)
        self._payments: Payments | None = None
        if stripe := StripeSettings.from_environment():
            from antiphon.api.accounts.billing.payments import desk

            self._payments = desk.Payments(database, stripe, clock)

    @property
    def payments(self) -> Payments:
        if self._payments is None:
            message = f"Payments need Stripe, and {KEY_VARIABLE} is not set."
            raise ProtocolError("unsupported_feature", message)
        return self._payments

    def deliver_by(self, courier: Courier) -> None:
        if self._payments:
            send = self._payments.send_report
            courier.register(reports.KIND, send, delays_s=REPORT_DELAYS_S, for_ever=True)

    async def set_plan(self, actor: str, project_id: str, plan_id: str | None) -> None:
        """As the operator does it. A subscription moves along."""
        found = await asyncio.to_thread(account.find, self.database, project_id)
        if plan_id and self._payments and found.subscription_status in LIVE:
            plan = await asyncio.to_thread(plans.find, self.database, plan_id)
            await self._payments.change_plan(actor, project_id, plan)
        else:
            await asyncio.to_thread(account.assign_plan, self.database, actor, project_id, plan_id)
