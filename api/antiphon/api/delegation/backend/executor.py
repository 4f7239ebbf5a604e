"""Carries out media's jobs."""

import asyncio
import io
import logging
import time
import wave
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

import pybase64
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.delegation import jobs
from antiphon.api.delegation.backend.client import BackendError, Backends
from antiphon.api.delegation.backend.events import Normaliser
from antiphon.api.delegation.backend.judge import Judge
from antiphon.api.delegation.backend.lane import Lane
from antiphon.api.delegation.backend.routes import Route
from antiphon.api.delegation.backend.summariser import summarise
from antiphon.api.delegation.tools.interface import Tool, ToolCall, Tools
from antiphon.inference.link.audio import SAMPLE_RATE_HZ

log = logging.getLogger(__name__)

# The least that OpenAI allows.
WARMING_TOKENS = 16
# With a prompt this long, a request waits for the prefill, or the backend would read it twice.
LONG_PROMPT_CHARS = 4_000
# A backend that is faster than this is slowed, since media reads its events between frames.
_BURST_EVENTS, _BURST_GAP_S = 64, 0.02

type Tell = Callable[[jobs.News], None]
# From a project's ID to the backend that it has brought, if any.
type FindOwn = Callable[[str], Awaitable[Route | None]]
type Moderate = Callable[[jobs.Order, jobs.Moderate], Awaitable[jobs.News]]


class Executor:
    def __init__(
        self, backends: Backends, tools: Tools, find_own: FindOwn, moderate: Moderate | None = None
    ) -> None:
        self._backends, self._tools, self._judge = backends, tools, Judge()
        self._find_own, self._moderate = find_own, moderate
        self._warming: dict[str, asyncio.Event] = {}

    async def carry_out(self, order: jobs.Order, tell: Tell) -> None:
        """Unless it is cancelled, it always tells how the job ended."""
        try:
            if time.monotonic() > order.start_by_s:
                # This process was frozen, and the caller may have been told of a failure.
                tell(jobs.API_LOST)
            elif isinstance(job := order.job, jobs.Respond):
                await self._respond(order, job, tell)
            elif isinstance(job, jobs.Decide):
                tell(jobs.Decided(await self._judge.decide(await self._lane(order, tell), job)))
            elif isinstance(job, jobs.Summarise):
                tell(jobs.Summarised(await summarise(await self._lane(order, tell), job)))
            elif isinstance(job, jobs.Moderate):
                # Media reads the same setting.
                assert self._moderate
                tell(await self._moderate(order, job))
            else:
                outcome = await self._tools.call(_tool_call(order, job))
                tell(jobs.Returned(outcome.output, outcome.fault))
        except BackendError as error:
            tell(error.failure)
        except SQLAlchemyError:
            tell(jobs.Failure("server_unavailable", "The server's database failed."))
        except Exception as error:
            # The message might quote what was said.
            log.error("A job of session %s failed: %s", order.session_id, type(error).__name__)
            tell(jobs.Failure("internal_error", "The server failed on this delegation."))

    async def _lane(self, order: jobs.Order, tell: Tell) -> Lane:
        return Lane(self._backends, await self._find_own(order.project_id), order.session_id, tell)

    async def _respond(self, order: jobs.Order, job: jobs.Respond, tell: Tell) -> None:
        lane = await self._lane(order, tell)
        registered = await self._tools.registered(order.project_id)
        tools = [one for one in registered if job.webhooks is None or one.name in job.webhooks]
        tell(
            jobs.Offered([jobs.Webhook(one.name, one.description, one.read_only) for one in tools])
        )
        request = _request(order.session_id, job, tools)
        if job.response_id is None:
            await self._warm(lane, request, job.acts)
            tell(jobs.Warmed())
            return
        if warming := self._warming.get(order.session_id):
            await warming.wait()
        normalise = Normaliser(job.response_id, request)
        async with aclosing(lane.stream(request, job.acts)) as events:
            async for given in events:
                for event in normalise(given):
                    tell(jobs.Streamed(event))
                    if (event["sequence_number"] + 1) % _BURST_EVENTS == 0:
                        await asyncio.sleep(_BURST_GAP_S)

    async def _warm(self, lane: Lane, request: dict[str, Any], acts: bool) -> None:
        session_id = lane.session_id
        request |= {"max_output_tokens": WARMING_TOKENS}
        # Only where it must be, since vLLM then leaves the tools out of the prompt.
        if acts:
            request["tool_choice"] = "none"
        done = asyncio.Event()
        if len(request["instructions"]) + len(str(request.get("tools"))) >= LONG_PROMPT_CHARS:
            self._warming[session_id] = done
        try:
            async with aclosing(lane.stream(request, kind="warmup")) as events:
                async for _ in events:
                    pass
        finally:
            done.set()
            if self._warming.get(session_id) is done:
                del self._warming[session_id]


def _tool_call(order: jobs.Order, job: jobs.Invoke) -> ToolCall:
    return ToolCall(
        project_id=order.project_id,
        session_id=order.session_id,
        metadata=job.metadata,
        delegation_id=job.delegation_id,
        call_id=job.call_id,
        name=job.name,
        arguments=job.arguments,
        store=job.store,
        rejoined=job.rejoined,
    )


def _request(session_id: str, job: jobs.Respond, webhooks: list[Tool]) -> dict[str, Any]:
    """A registered tool takes the place of a client's function of the same name."""
    request: dict[str, Any] = job.request | {"prompt_cache_key": session_id}
    names = {tool.name for tool in webhooks}
    declared = request.pop("tools", [])
    tools = [
        {
            "type": "function",
            "name": one.name,
            "description": one.description,
            "parameters": one.parameters,
        }
        for one in webhooks
    ] + [one for one in declared if one["type"] != "function" or one["name"] not in names]
    # These are optional in a session, and not at every backend.
    blank = {"description": "", "parameters": {"type": "object", "properties": {}}, "strict": False}
    if tools:
        request["tools"] = [blank | one if one["type"] == "function" else one for one in tools]
    else:
        request.pop("tool_choice", None)
    if job.audio:
        items = request["input"]
        at = max(at for at, item in enumerate(items) if item.get("role") == "user")
        if isinstance(content := items[at]["content"], str):
            content = [{"type": "input_text", "text": content}]
        items[at] = items[at] | {"content": [*content, _audio_part(job.audio)]}
    return request


def _audio_part(pcm: bytes) -> jobs.Item:
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE_HZ, 0, "NONE", ""))
        file.writeframes(pcm)
    encoded = pybase64.b64encode_as_string(buffer.getvalue())
    return {"type": "input_audio", "audio_url": f"data:audio/wav;base64,{encoded}"}
