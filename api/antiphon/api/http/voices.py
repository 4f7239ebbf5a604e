"""`GET /v1/voices`: what the running workers can speak with."""

from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from antiphon.api.http.credentials import Credentials
from antiphon.api.http.gateway import Gateway


def voice_route(gateway: Gateway, credentials: Credentials) -> Route:
    async def list_voices(request: Request) -> Response:
        await credentials.any_key(request)
        voices: dict[str, dict[str, Any]] = {}
        for model, offer in (await gateway.offers()).items():
            for name, facts in offer.voice_facts.items():
                voices.setdefault(name, {**facts.listed(name), "models": []})["models"].append(
                    model
                )
        return JSONResponse({"object": "list", "data": list(voices.values())})

    return Route("/v1/voices", list_voices)
