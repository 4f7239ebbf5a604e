"""The operator's routes for kill switches, pinned versions, ramps and shadow runs."""

import asyncio
from functools import partial
from types import ModuleType

from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.fleet.rollout import ramps, requests, shadows, switches, versions
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.organization import ROOT
from antiphon.api.http.paging import check_query, page, paging
from antiphon.api.protocol.base import literals
from antiphon.api.store.database import Database


def rollout_routes(database: Database, credentials: Credentials) -> list[Route]:
    async def all_switches(request: Request) -> Response:
        actor = await credentials.operator(request)
        if request.method == "POST":
            asked = await read_body(request, requests.Flip)
            return JSONResponse(await asyncio.to_thread(switches.flip, database, actor, asked))
        check_query(request)
        return page(found := await asyncio.to_thread(switches.listing, database), len(found))

    async def all_pins(request: Request) -> Response:
        await credentials.operator(request)
        check_query(request)
        return page(found := await asyncio.to_thread(versions.pins, database), len(found))

    async def pin(request: Request) -> Response:
        which = database, await credentials.operator(request), request.path_params["engine"]
        if request.method == "DELETE":
            return JSONResponse(await asyncio.to_thread(versions.unpin, *which))
        version = (await read_body(request, requests.SetPin)).version
        return JSONResponse(await asyncio.to_thread(versions.pin, *which, version))

    async def all_trials(kind: ModuleType, start: type[BaseModel], request: Request) -> Response:
        actor = await credentials.operator(request)
        if request.method == "POST":
            asked = await read_body(request, start)
            return JSONResponse(await asyncio.to_thread(kind.start, database, actor, asked), 201)
        limit, after = paging(request)
        return page(await asyncio.to_thread(kind.page, database, after, limit + 1), limit)

    async def trial(kind: ModuleType, request: Request) -> Response:
        await credentials.operator(request)
        return JSONResponse(await asyncio.to_thread(kind.show, database, request.path_params["id"]))

    async def command(verb: ramps.Verb, request: Request) -> Response:
        which = database, await credentials.operator(request), request.path_params["id"]
        reason = (await read_body(request, requests.Explained, optional=True)).reason
        return JSONResponse(await asyncio.to_thread(ramps.command, *which, verb, reason))

    async def stop(request: Request) -> Response:
        which = database, await credentials.operator(request), request.path_params["id"]
        reason = (await read_body(request, requests.Explained, optional=True)).reason
        return JSONResponse(await asyncio.to_thread(shadows.stop, *which, reason))

    both, rollouts, runs = ["GET", "POST"], f"{ROOT}/rollouts", f"{ROOT}/shadow_runs"
    return [
        Route(f"{ROOT}/switches", all_switches, methods=both),
        Route(f"{ROOT}/pins", all_pins),
        Route(f"{ROOT}/pins/{{engine}}", pin, methods=["POST", "DELETE"]),
        Route(rollouts, partial(all_trials, ramps, requests.StartRamp), methods=both),
        Route(f"{rollouts}/{{id}}", partial(trial, ramps)),
        *(
            Route(f"{rollouts}/{{id}}/{verb}", partial(command, verb), methods=["POST"])
            for verb in literals(ramps.Verb)
        ),
        Route(runs, partial(all_trials, shadows, requests.StartShadow), methods=both),
        Route(f"{runs}/{{id}}", partial(trial, shadows)),
        Route(f"{runs}/{{id}}/stop", stop, methods=["POST"]),
    ]
