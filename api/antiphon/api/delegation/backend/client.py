"""Streams a response from the replica that has a session's prompt, or from the next that works."""

import asyncio
import hashlib
import logging
import re
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any

import httpx2
import msgspec
from pydantic_core import from_json

from antiphon.api.delegation.backend.routes import (
    MODELS_VARIABLE,
    URL_VARIABLE,
    Route,
    Routes,
    host_of,
)
from antiphon.api.delegation.jobs import ENDINGS, Failure
from antiphon.api.delegation.tools.addresses import ALLOW_VARIABLE
from antiphon.api.delegation.tools.sender import Broken, NotAllowed, NotSent
from antiphon.api.protocol.errors import ServerCode, excerpt

log = logging.getLogger(__name__)

CONNECT_TIMEOUT_S = 2
# A replica that failed is tried last for this long.
REST_S = 10
# The first output may take a second longer for each of these, since a cold prompt is slow to read.
PROMPT_BYTES_PER_S = 400
MAX_PROMPT_ALLOWANCE_S = 150
MAX_RESPONSE_S = 600
MAX_EVENT_BYTES = 16 << 20
MAX_EVENTS = 50_000
MAX_AFFINITIES = 16_384
# A proxy is for the way out, and never for a server on this machine.
NO_PROXY = {f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")}
_OPENINGS = ("response.created", "response.in_progress", "response.queued")
_TOO_LONG = re.compile(r"context[ _](length|size|window)|max_model_len|maximum model length", re.I)

type Event = dict[str, Any]


class BackendError(Exception):
    """`elsewhere` says that the request came to nothing, so another replica may take it."""

    def __init__(self, code: ServerCode, message: str, elsewhere: bool = False) -> None:
        super().__init__(message)
        self.failure = Failure(code, message, too_long=bool(_TOO_LONG.search(message)))
        self.elsewhere = elsewhere


class Backends:
    """`is_off` tells whether an operator has switched off the backend at a host."""

    def __init__(self, routes: Routes, is_off: Callable[[str], bool] = lambda host: False) -> None:
        self.routes, self._is_off = routes, is_off
        self._http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_S),
            # A connection that stays open spares the next delegation a TLS handshake.
            limits=httpx2.Limits(
                max_connections=None, max_keepalive_connections=64, keepalive_expiry=90
            ),
            mounts=NO_PROXY,
        )
        self._affinity: OrderedDict[tuple[str, tuple[str, ...]], str] = OrderedDict()
        self._failed_s: dict[str, float] = {}

    async def stream(
        self, session_id: str, route: Route, request: dict[str, Any], acts: bool = False
    ) -> AsyncGenerator[Event]:
        """Yields events up to one of the `ENDINGS`, or raises `BackendError`.

        A request that `acts` goes to a second replica only if it never reached the first.
        """
        if not route.replicas:
            message = (
                f"No backend serves the model '{excerpt(request['model'])}'. "
                f"Set {URL_VARIABLE} on the server, or map the name in {MODELS_VARIABLE}."
            )
            raise BackendError("backend_not_configured", message)
        # The conversation is ours to keep, and not the backend's.
        fixed = {"model": route.model or request["model"], "stream": True, "store": False}
        body = msgspec.json.encode(request | route.body | fixed)
        ranked = self._in_order(session_id, route)
        if not (replicas := [one for one in ranked if not self._is_off(host_of(one))]):
            raise _switched_off()
        for replica in replicas:
            host = host_of(replica)
            try:
                async with aclosing(self._ask(replica, route, body, acts)) as events:
                    self._hold(session_id, route, replica)
                    async for event in events:
                        if self._is_off(host):
                            raise _switched_off()
                        yield event
            except BackendError as error:
                code = error.failure.code
                log.warning("The backend at %s failed session %s: %s", host, session_id, code)
                if code != "backend_rejected" and not route.sender:
                    self._failed_s[replica] = time.monotonic()
                    self._affinity.pop((session_id, route.replicas), None)
                if not error.elsewhere or replica == replicas[-1]:
                    raise
            else:
                return

    def _in_order(self, session_id: str, route: Route) -> list[str]:
        """Hashing finds the same replica again after a restart."""
        held, now_s = self._affinity.get((session_id, route.replicas)), time.monotonic()

        def rank(replica: str) -> tuple[bool, bool, bytes]:
            resting = replica in self._failed_s and now_s - self._failed_s[replica] < REST_S
            return (
                replica != held,
                resting,
                hashlib.sha256(f"{session_id}{replica}".encode()).digest(),
            )

        return sorted(set(route.replicas), key=rank)

    def _hold(self, session_id: str, route: Route, replica: str) -> None:
        self._affinity[key := (session_id, route.replicas)] = replica
        self._affinity.move_to_end(key)
        if len(self._affinity) > MAX_AFFINITIES:
            self._affinity.popitem(last=False)

    async def _ask(
        self, replica: str, route: Route, body: bytes, acts: bool
    ) -> AsyncGenerator[Event]:
        clock, stall_s = asyncio.get_running_loop().time, self.routes.timeout_s
        patience_s = stall_s + min(len(body) / PROMPT_BYTES_PER_S, MAX_PROMPT_ALLOWANCE_S)
        due_s, end_s, count = clock() + patience_s, clock() + patience_s + MAX_RESPONSE_S, 0
        try:
            async with asyncio.timeout_at(due_s):
                response = await self._post(replica, route, body, acts)
            async with aclosing(response):
                source = aiter(httpx2.EventSource(response, MAX_EVENT_BYTES))
                while count < MAX_EVENTS:
                    async with asyncio.timeout_at(min(due_s, end_s)):
                        message = await anext(source, None)
                    if message is None or message.data == "[DONE]":
                        break
                    if not message.data or (event := _read(message.data))["type"] == "keepalive":
                        continue
                    count += 1
                    if event["type"] not in _OPENINGS:
                        due_s = clock() + stall_s
                    yield event
                    if event["type"] in ENDINGS:
                        await _drain(source)
                        return
            cause = "broke off" if count < MAX_EVENTS else f"went beyond {MAX_EVENTS} events"
            raise BackendError("backend_failed", f"The backend's response {cause}.")
        except TimeoutError:
            raise BackendError("backend_timeout", "The backend stalled.") from None
        except httpx2.ConnectError, httpx2.ConnectTimeout:
            reason = f"The backend cannot be reached. Check {URL_VARIABLE} on the server."
            raise BackendError("backend_unavailable", reason, elsewhere=True) from None
        except NotAllowed:
            reason = f"The project's backend has no public address, nor one in {ALLOW_VARIABLE}."
            raise BackendError("backend_unavailable", reason) from None
        except NotSent as error:
            reason = f"The project's backend cannot be reached: {error}."
            raise BackendError("backend_unavailable", reason) from None
        except httpx2.SSEError:
            raise BackendError("backend_failed", "The backend sent no event stream.") from None
        except httpx2.HTTPError, Broken:
            reason = "The connection to the backend was lost."
            raise BackendError("backend_failed", reason, not (count or acts)) from None

    async def _post(self, replica: str, route: Route, body: bytes, acts: bool) -> httpx2.Response:
        headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
        if route.key:
            headers["Authorization"] = f"Bearer {route.key}"
        if route.sender:
            response = await route.sender.open(f"{replica}/responses", headers, body)
            # None was asked for, and a compressed reply could expand without bound.
            response.headers.pop("Content-Encoding", None)
        else:
            response = await self._send(f"{replica}/responses", headers, body, acts)
        if response.is_success:
            return response
        async with aclosing(response):
            raise _refusal(
                response.status_code, await anext(response.aiter_bytes(4_096), b""), acts
            )

    async def _send(
        self, url: str, headers: dict[str, str], body: bytes, acts: bool
    ) -> httpx2.Response:
        request = self._http.build_request("POST", url, headers=headers, content=body)
        try:
            return await self._http.send(request, stream=True)
        except httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError:
            # The backend may have closed an idle connection just as it was taken up again.
            if acts:
                raise
            return await self._http.send(request, stream=True)


def _switched_off() -> BackendError:
    return BackendError("backend_unavailable", "The operator has switched the backend off.")


async def _drain(source: Any) -> None:
    """Reads to the end, which lets the connection be used again."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(1):
            async for _ in source:
                pass


def _read(data: str) -> Event:
    try:
        event = from_json(data, allow_inf_nan=False)
    except ValueError:
        event = None
    if not isinstance(event, dict):
        raise BackendError("backend_failed", "The backend sent an event that is no JSON object.")
    # llama.cpp's errors have no type.
    if not isinstance(event.get("type"), str) or event["type"] in ("error", "response.failed"):
        cause = _cause(event.get("response", event))
        raise BackendError("backend_failed", f"The backend failed. {cause}".rstrip())
    return event


def _refusal(status: int, body: bytes, acts: bool) -> BackendError:
    if status == 429:
        return BackendError("backend_rate_limited", "The backend limits us (HTTP 429).", True)
    # Its own words might quote the key.
    if status in (401, 403):
        return BackendError("backend_unavailable", f"The backend refused our key (HTTP {status}).")
    cause = ""
    with suppress(ValueError):
        cause = _cause(from_json(body, allow_partial="trailing-strings"))
    if status >= 500:
        reason = f"The backend failed (HTTP {status}). {cause}"
        return BackendError("backend_failed", reason.rstrip(), status == 503 or not acts)
    reason = f"The backend refused the request (HTTP {status}). {cause}"
    return BackendError("backend_rejected", reason.rstrip())


def _cause(report: Any) -> str:
    error = report.get("error", report) if isinstance(report, dict) else None
    message = error.get("message") if isinstance(error, dict) else error
    return message[:500] if isinstance(message, str) else ""
