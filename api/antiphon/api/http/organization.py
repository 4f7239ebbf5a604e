"""The operator's routes, at the paths of OpenAI's administration API, and a project's own."""

import asyncio
import time
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.accounts import audit, keys, projects, requests
from antiphon.api.accounts.quotas import slots
from antiphon.api.http.bodies import read_body
from antiphon.api.http.credentials import Credentials, scope_for
from antiphon.api.http.paging import page, paging
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ApiKey, Key, Project

ROOT = "/v1/organization"
PROJECT = ROOT + "/projects/{project_id}"
_CHANGES = ("POST", "PATCH")


def organization_routes(database: Database, credentials: Credentials) -> list[Route]:
    async def owner(request: Request) -> Project | None:
        """The project in the path. Operators' keys have none."""
        which = request.path_params.get("project_id")
        return await asyncio.to_thread(projects.find, database, which) if which else None

    async def key_in_path(request: Request) -> Key:
        project, key_id = await owner(request), request.path_params["key_id"]
        key = await asyncio.to_thread(keys.get, database, key_id)
        if keys.project_of(key) != (project and project.id):
            raise keys.no_key(key_id)
        return key

    async def used(row: Project | Key) -> dict[str, Any]:
        if not isinstance(row, Project | ApiKey):
            return {}
        return {"used": await asyncio.to_thread(slots.in_use, database, row, time.time())}

    async def key_fields(request: Request) -> requests.OperatorKeyFields:
        of_project = "project_id" in request.path_params
        model = requests.KeyFields if of_project else requests.OperatorKeyFields
        return await read_body(request, model, optional=True)

    async def all_projects(request: Request) -> Response:
        actor = await credentials.operator(request)
        if request.method == "POST":
            fields = await read_body(request, requests.CreateProject)
            made = await asyncio.to_thread(projects.create, database, actor, fields)
            return JSONResponse(projects.describe(made), 201)
        limit, after = paging(request, "include_archived")
        archived = request.query_params.get("include_archived", "false").lower()
        if archived not in ("true", "false"):
            message = "'include_archived' must be true or false."
            raise ProtocolError("invalid_value", message, "include_archived")
        rows = await asyncio.to_thread(
            projects.page, database, archived == "true", after, limit + 1
        )
        return page([projects.describe(row) for row in rows], limit)

    async def show_or_change(
        request: Request, actor: str | None, which: str, model: type[requests.ChangeSettings]
    ) -> Response:
        if request.method in _CHANGES:
            fields = await read_body(request, model)
            await asyncio.to_thread(projects.change, database, actor, which, fields)
        row = await asyncio.to_thread(projects.find, database, which)
        return JSONResponse(projects.describe(row) | await used(row))

    async def project(request: Request) -> Response:
        actor, which = await credentials.operator(request), request.path_params["project_id"]
        return await show_or_change(request, actor, which, requests.ChangeProject)

    async def own_project(request: Request) -> Response:
        caller = await credentials.key(request, scope_for(request, "project:read", "project:write"))
        return await show_or_change(
            request, caller.key_id, caller.project_id, requests.ChangeSettings
        )

    async def archive(request: Request) -> Response:
        which = await credentials.operator(request), request.path_params["project_id"]
        row = await asyncio.to_thread(projects.archive, database, *which)
        return JSONResponse(projects.describe(row))

    async def all_keys(request: Request) -> Response:
        actor, project = await credentials.operator(request), await owner(request)
        if request.method == "POST":
            secret, fields = keys.new_secret(operator=project is None), await key_fields(request)
            made = await asyncio.to_thread(keys.add_key, database, project, secret, actor, fields)
            return _with_secret(made, secret)
        limit, after = paging(request)
        project_id = project.id if project else None
        rows = await asyncio.to_thread(keys.list_keys, database, project_id, after, limit + 1)
        return page([keys.describe(row) for row in rows], limit)

    async def key(request: Request) -> Response:
        actor, row = await credentials.operator(request), await key_in_path(request)
        if request.method == "DELETE":
            record = keys.describe(await asyncio.to_thread(keys.revoke, database, actor, row.id))
            return JSONResponse(record | {"object": f"{record['object']}.deleted", "deleted": True})
        if request.method in _CHANGES:
            fields = await key_fields(request)
            row = await asyncio.to_thread(keys.change, database, actor, row.id, fields)
        return JSONResponse(keys.describe(row) | await used(row))

    async def rotate(request: Request) -> Response:
        actor, row = await credentials.operator(request), await key_in_path(request)
        overlap_s = (await read_body(request, requests.RotateKey, optional=True)).overlap_s
        return _with_secret(
            *await asyncio.to_thread(keys.rotate, database, actor, row.id, overlap_s)
        )

    async def audit_logs(request: Request) -> Response:
        await credentials.operator(request)
        limit, after = paging(request, *audit.FILTERS)
        query = request.query_params
        filters = {name: query[name] for name in audit.FILTERS if name in query}
        return page(await asyncio.to_thread(audit.page, database, filters, after, limit + 1), limit)

    routes = [
        Route("/v1/project", own_project, methods=["GET", *_CHANGES]),
        Route(f"{ROOT}/projects", all_projects, methods=["GET", "POST"]),
        Route(PROJECT, project, methods=["GET", *_CHANGES]),
        Route(f"{PROJECT}/archive", archive, methods=["POST"]),
        Route(f"{ROOT}/audit_logs", audit_logs),
    ]
    for path in f"{PROJECT}/api_keys", f"{ROOT}/admin_api_keys":
        routes += [
            Route(path, all_keys, methods=["GET", "POST"]),
            Route(path + "/{key_id}", key, methods=["GET", *_CHANGES, "DELETE"]),
            Route(path + "/{key_id}/rotate", rotate, methods=["POST"]),
        ]
    return routes


def _with_secret(key: Key, secret: str) -> Response:
    body: dict[str, Any] = keys.describe(key) | {"value": secret}
    return JSONResponse(body, 201, {"Cache-Control": "no-store"})
