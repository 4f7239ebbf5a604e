"""The routes of usage, plans, payments and a project's own backend."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.accounts import projects
from antiphon.api.accounts.billing import account, plans, usage
from antiphon.api.accounts.billing.own_backend import SetBackend
from antiphon.api.accounts.billing.requests import Checkout, ChoosePlan, Portal
from antiphon.api.accounts.billing.service import Billing
from antiphon.api.accounts.billing.stripe_settings import WEBHOOK_PATH
from antiphon.api.accounts.scopes import Scope
from antiphon.api.http.bodies import read_body, read_bytes
from antiphon.api.http.credentials import Credentials, scope_for
from antiphon.api.http.organization import PROJECT, ROOT
from antiphon.api.http.paging import check_query, page, paging
from antiphon.api.protocol.errors import ProtocolError

# Stripe's invoices can be long.
MAX_EVENT_BYTES = 1 << 20
_PRIVATE = {"Cache-Control": "no-store"}

type Endpoint = Callable[[Request], Awaitable[Response]]


def billing_routes(billing: Billing, credentials: Credentials) -> list[Route]:
    database = billing.database

    def by_operator(request: Request) -> bool:
        return "project_id" in request.path_params

    async def who(
        request: Request, read: Scope = "billing:read", write: Scope = "billing:write"
    ) -> tuple[str | None, str]:
        """The actor and the project: the key's own, or the one that an operator names."""
        if by_operator(request):
            return await operator_on(request)
        caller = await credentials.key(request, scope_for(request, read, write))
        return caller.key_id, caller.project_id

    async def operator_on(request: Request) -> tuple[str, str]:
        actor, which = await credentials.operator(request), request.path_params["project_id"]
        return actor, (await asyncio.to_thread(projects.find, database, which)).id

    async def standing(project_id: str) -> Response:
        return JSONResponse(
            await asyncio.to_thread(account.describe, database, project_id, time.time())
        )

    async def summarise(request: Request, **fixed: str) -> Response:
        check_query(request, *usage.PARAMETERS)
        query = dict(request.query_params) | fixed
        return JSONResponse(await asyncio.to_thread(usage.summarise, database, query, time.time()))

    async def project_usage(request: Request) -> Response:
        return await summarise(request, project_id=(await who(request))[1])

    async def all_usage(request: Request) -> Response:
        await credentials.operator(request)
        return await summarise(request)

    async def ledger(request: Request) -> Response:
        _, project_id = await who(request)
        limit, after = paging(request, "session_id")
        if not (session_id := request.query_params.get("session_id")):
            message = "'session_id' is required."
            raise ProtocolError("missing_required_parameter", message, "session_id")
        if after is not None and not (after.isdecimal() and len(after) < 10):
            raise ProtocolError("invalid_value", "'after' must be an entry's ID.", "after")
        which = database, project_id, session_id, int(after or 0), limit + 1
        return page(await asyncio.to_thread(usage.entries, *which), limit)

    async def show(request: Request) -> Response:
        return await standing((await who(request))[1])

    async def list_plans(request: Request, only_public: bool) -> Response:
        limit, after = paging(request)
        found = await asyncio.to_thread(plans.listed, database)
        shown = [one for one in found if one.id > (after or "") and one.public >= only_public]
        return page([plans.describe(one) for one in shown], limit)

    async def public_plans(request: Request) -> Response:
        await who(request)
        return await list_plans(request, True)

    async def all_plans(request: Request) -> Response:
        await credentials.operator(request)
        return await list_plans(request, False)

    async def plan(request: Request) -> Response:
        actor, plan_id = await credentials.operator(request), request.path_params["plan_id"]
        if request.method == "DELETE":
            await asyncio.to_thread(plans.delete, database, actor, plan_id)
            return JSONResponse({"id": plan_id, "object": "plan", "deleted": True})
        if request.method in ("POST", "PATCH"):
            fields = await read_body(request, plans.ChangePlan, optional=True)
            await asyncio.to_thread(plans.save, database, actor, plan_id, fields)
        return JSONResponse(plans.describe(await asyncio.to_thread(plans.find, database, plan_id)))

    async def assign_plan(request: Request) -> Response:
        actor, project_id = await operator_on(request)
        chosen = None if request.method == "DELETE" else await read_body(request, ChoosePlan)
        await billing.set_plan(actor, project_id, chosen.plan if chosen else None)
        return await standing(project_id)

    async def change_plan(request: Request) -> Response:
        actor, project_id = await who(request)
        payments, fields = billing.payments, await read_body(request, ChoosePlan)
        chosen = await asyncio.to_thread(plans.find, database, fields.plan, True)
        await payments.change_plan(actor, project_id, chosen)
        return await standing(project_id)

    def hold(suspended: bool) -> Endpoint:
        async def endpoint(request: Request) -> Response:
            actor, project_id = await operator_on(request)
            await asyncio.to_thread(account.set_suspended, database, actor, project_id, suspended)
            return await standing(project_id)

        return endpoint

    async def checkout(request: Request) -> Response:
        _, project_id = await who(request)
        payments, fields = billing.payments, await read_body(request, Checkout)
        chosen = await asyncio.to_thread(
            plans.find, database, fields.plan, not by_operator(request)
        )
        urls = fields.success_url, fields.cancel_url or fields.success_url
        url = await payments.checkout(project_id, chosen, *urls)
        return JSONResponse({"object": "billing.checkout", "url": url}, 201, _PRIVATE)

    async def portal(request: Request) -> Response:
        _, project_id = await who(request)
        payments, fields = billing.payments, await read_body(request, Portal, optional=True)
        url = await payments.portal(project_id, fields.return_url)
        return JSONResponse({"object": "billing.portal", "url": url}, 201, _PRIVATE)

    async def backend(request: Request) -> Response:
        actor, project_id = await who(request, "project:read", "project:write")
        if request.method in ("POST", "DELETE"):
            fields = await read_body(request, SetBackend) if request.method == "POST" else None
            await asyncio.to_thread(billing.backends.set, actor, project_id, fields)
        return JSONResponse(await asyncio.to_thread(billing.backends.describe, project_id))

    async def stripe_event(request: Request) -> Response:
        """Its signature is its credential."""
        payments, signature = billing.payments, request.headers.get("stripe-signature")
        await payments.receive(await read_bytes(request, MAX_EVENT_BYTES), signature)
        return JSONResponse({"received": True})

    post = ["POST"]
    routes = [
        Route(WEBHOOK_PATH, stripe_event, methods=post),
        Route("/v1/billing/plans", public_plans),
        Route("/v1/billing/plan", change_plan, methods=post),
        Route(f"{ROOT}/usage", all_usage),
        Route(f"{ROOT}/plans", all_plans),
        Route(ROOT + "/plans/{plan_id}", plan, methods=["GET", "POST", "PATCH", "DELETE"]),
        Route(f"{PROJECT}/billing/plan", assign_plan, methods=["POST", "DELETE"]),
        Route(f"{PROJECT}/billing/suspend", hold(True), methods=post),
        Route(f"{PROJECT}/billing/reinstate", hold(False), methods=post),
    ]
    for root in "/v1", PROJECT:
        routes += [
            Route(f"{root}/usage", project_usage),
            Route(f"{root}/usage/ledger", ledger),
            Route(f"{root}/billing", show),
            Route(f"{root}/billing/checkout", checkout, methods=post),
            Route(f"{root}/billing/portal", portal, methods=post),
            Route(f"{root}/backend", backend, methods=["GET", "POST", "DELETE"]),
        ]
    return routes
