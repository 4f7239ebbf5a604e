"""Runs Stripe's blocking calls on threads of their own, where a slow Stripe delays nothing else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from stripe import StripeError

from antiphon.api.accounts.billing import plans
from antiphon.api.accounts.billing.payments import catalog, inbound, metering
from antiphon.api.accounts.billing.payments.client import cause, connect
from antiphon.api.accounts.billing.payments.reconcile import Findings, Reconciler
from antiphon.api.accounts.billing.payments.subscriptions import Subscriptions
from antiphon.api.accounts.billing.stripe_settings import StripeSettings
from antiphon.api.outbox.queue import Result
from antiphon.api.protocol.errors import ServerError
from antiphon.api.store.account_tables import OutboxRow
from antiphon.api.store.billing_tables import PlanRow
from antiphon.api.store.database import Database

THREADS = 8
MAX_WAITING = 256


class Payments:
    def __init__(
        self, database: Database, settings: StripeSettings, clock: Callable[[], float]
    ) -> None:
        self._database, self._secrets, self._clock = database, settings.webhook_secrets, clock
        self._client = connect(settings)
        # The outbox does the retrying.
        self._reporter = connect(settings, retries=0)
        self._subscriptions = Subscriptions(database, self._client)
        self._threads = ThreadPoolExecutor(THREADS, "stripe")
        self._report_threads = ThreadPoolExecutor(THREADS, "stripe-reports")
        self._waiting = 0

    async def checkout(
        self, project_id: str, plan: PlanRow, success_url: str, cancel_url: str
    ) -> str:
        checkout = self._subscriptions.checkout
        return await self._run(checkout, project_id, plan, success_url, cancel_url)

    async def portal(self, project_id: str, return_url: str | None) -> str:
        return await self._run(self._subscriptions.portal, project_id, return_url)

    async def change_plan(self, actor: str | None, project_id: str, plan: PlanRow) -> None:
        await self._run(self._subscriptions.change_plan, actor, project_id, plan)

    async def receive(self, body: bytes, signature: str | None) -> None:
        event = inbound.verify(body, signature, self._secrets)
        await self._run(inbound.handle, self._database, self._client, event, int(self._clock()))

    async def send_report(self, row: OutboxRow) -> Result:
        def send() -> Result:
            return metering.send(self._database, self._reporter, row.id, int(self._clock()))

        return await asyncio.wrap_future(self._report_threads.submit(send))

    async def set_up(self, webhook_url: str | None) -> dict[str, Any]:
        """Changes nothing when it is run again."""
        return await self._run(
            catalog.set_up, self._client, plans.listed(self._database), webhook_url
        )

    async def reconcile(self, days: int, fix: bool) -> Findings:
        return await self._run(
            Reconciler(self._database, self._client, days, int(self._clock())).run, fix
        )

    async def _run[*A, R](self, work: Callable[[*A], R], *args: *A) -> R:
        if self._waiting >= MAX_WAITING:
            raise ServerError("server_at_capacity", "Too many requests are waiting for Stripe.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(work, *args))
        except StripeError as error:
            raise ServerError("stripe_failed", cause(error)) from None
        finally:
            self._waiting -= 1
