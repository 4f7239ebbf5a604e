"""The operator's routes for the processes' configurations, and for those that are known-good."""

import asyncio
from operator import itemgetter

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.configuration import baselines
from antiphon.api.fleet.rollout.requests import Explained, Label
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.organization import ROOT
from antiphon.api.http.paging import page_of_all
from antiphon.api.store.database import Database


class Approve(Explained):
    process: Label
    replace: bool = False


def configuration_routes(database: Database, credentials: Credentials) -> list[Route]:
    async def all_processes(request: Request) -> Response:
        await credentials.operator(request)
        return page_of_all(request, await asyncio.to_thread(baselines.processes, database))

    async def process(request: Request) -> Response:
        await credentials.operator(request)
        which = database, request.path_params["id"]
        return JSONResponse(await asyncio.to_thread(baselines.process, *which))

    async def all_baselines(request: Request) -> Response:
        actor = await credentials.operator(request)
        if request.method != "POST":
            found = await asyncio.to_thread(baselines.listing, database)
            return page_of_all(request, sorted(found, key=itemgetter("id")))
        asked = await read_body(request, Approve)
        which = database, actor, asked.process, asked.replace, asked.reason
        return JSONResponse(await asyncio.to_thread(baselines.approve, *which))

    async def revoke(request: Request) -> Response:
        which = database, await credentials.operator(request), request.path_params["id"]
        reason = (await read_body(request, Explained, optional=True)).reason
        return JSONResponse(await asyncio.to_thread(baselines.revoke, *which, reason))

    return [
        Route(f"{ROOT}/configurations", all_processes),
        Route(f"{ROOT}/configurations/{{id}}", process),
        Route(f"{ROOT}/baselines", all_baselines, methods=["GET", "POST"]),
        Route(f"{ROOT}/baselines/{{id}}", revoke, methods=["DELETE"]),
    ]
