"""The operator's routes for blocks."""

import asyncio

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.accounts import projects
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.organization import PROJECT
from antiphon.api.http.paging import page, paging
from antiphon.api.protocol.base import Name, Strict
from antiphon.api.safety import blocks
from antiphon.api.store.database import Database


class CreateBlock(Strict):
    safety_identifier: Name


def block_routes(database: Database, credentials: Credentials) -> list[Route]:
    async def who(request: Request) -> tuple[str | None, str]:
        """The operator, and the project's ID."""
        actor, which = await credentials.operator(request), request.path_params["project_id"]
        return actor, (await asyncio.to_thread(projects.find, database, which)).id

    async def all_blocks(request: Request) -> Response:
        actor, project_id = await who(request)
        if request.method == "POST":
            identifier = (await read_body(request, CreateBlock)).safety_identifier
            row = await asyncio.to_thread(blocks.add, database, actor, project_id, identifier)
            return JSONResponse(blocks.describe(row), 201)
        limit, after = paging(request, "safety_identifier")
        which = project_id, request.query_params.get("safety_identifier")
        rows = await asyncio.to_thread(blocks.page, database, *which, after, limit + 1)
        return page([blocks.describe(row) for row in rows], limit)

    async def lift(request: Request) -> Response:
        block_id = request.path_params["id"]
        await asyncio.to_thread(blocks.lift, database, *await who(request), block_id)
        return JSONResponse({"id": block_id, "object": "safety_block.deleted", "deleted": True})

    return [
        Route(f"{PROJECT}/safety_blocks", all_blocks, methods=["GET", "POST"]),
        Route(f"{PROJECT}/safety_blocks/{{id}}", lift, methods=["DELETE"]),
    ]
