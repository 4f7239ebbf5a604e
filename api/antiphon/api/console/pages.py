"""Serves the playground."""

from pathlib import Path
from typing import override

from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from antiphon.api.settings import shipped

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # A browser must not mix the modules of two releases.
    "Cache-Control": "no-cache",
}


class _Files(StaticFiles):
    @override
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response("index.html" if path == "." else path, scope)
        response.headers.update(_HEADERS)
        return response


def page_routes() -> list[BaseRoute]:
    files = _Files(directory=Path(__file__).with_name("static"))
    sdk = _Files(directory=shipped("sdk_js/dist"))
    return [Route("/", files, methods=["GET"]), Mount("/static/sdk", sdk), Mount("/static", files)]
