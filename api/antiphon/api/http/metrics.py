"""GET /metrics."""

import os

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from antiphon.api.http.credentials import Credentials, bears
from antiphon.api.telemetry.monitor import Monitor


def metrics_route(monitor: Monitor, credentials: Credentials) -> Route:
    own_key = os.environ.get("ANTIPHON_METRICS_KEY", "").strip()

    async def metrics(request: Request) -> Response:
        # That key needs no database, so a scrape works when it is needed most.
        if not (own_key and bears(request, own_key)):
            await credentials.operator(request)
        return Response(await monitor.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return Route("/metrics", metrics, middleware=[Middleware(GZipMiddleware, compresslevel=1)])
