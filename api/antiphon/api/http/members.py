"""The operator's routes for the fleet's workers and gateways."""

import asyncio
from functools import partial

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.fleet import leases
from antiphon.api.fleet.addresses import Address
from antiphon.api.fleet.control import ANSWER_TIMEOUT_S
from antiphon.api.fleet.roster import Roster
from antiphon.api.fleet.worker_client import reach
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.organization import ROOT
from antiphon.api.http.paging import check_query, page
from antiphon.api.protocol.errors import ProtocolError, ServerError, excerpt
from antiphon.api.store.database import Database
from antiphon.inference.link.messages import Drain


def member_routes(roster: Roster, database: Database, credentials: Credentials) -> list[Route]:
    async def listing(role: leases.Role, request: Request) -> Response:
        await credentials.operator(request)
        check_query(request)
        return page(found := await asyncio.to_thread(leases.describe, database, role), len(found))

    async def address_of(worker_id: str) -> Address:
        if worker_id in roster.ids("worker"):
            return roster.link_path(worker_id)
        if lease := await asyncio.to_thread(leases.find, database, "worker", worker_id):
            return lease.address
        raise ProtocolError("not_found", f"There is no worker '{excerpt(worker_id)}'.")

    async def drain(on: bool, request: Request) -> Response:
        actor, worker_id = await credentials.operator(request), request.path_params["id"]
        address = await address_of(worker_id)
        try:
            async with reach(address, roster.link_secret, ANSWER_TIMEOUT_S) as worker:
                load = await worker.ask(Drain(on), ANSWER_TIMEOUT_S)
        except OSError:
            message = f"The worker '{worker_id}' does not answer. It is loading, frozen or down."
            raise ServerError("server_unavailable", message) from None
        await asyncio.to_thread(leases.note_drain, database, actor, worker_id, on)
        about = {"id": worker_id, "object": "worker"}
        return JSONResponse(about | {"duty": load.duty, "sessions": load.sessions})

    return [
        Route(f"{ROOT}/gateways", partial(listing, "gateway")),
        Route(f"{ROOT}/workers", partial(listing, "worker")),
        Route(f"{ROOT}/workers/{{id}}/drain", partial(drain, True), methods=["POST"]),
        Route(f"{ROOT}/workers/{{id}}/undrain", partial(drain, False), methods=["POST"]),
    ]
