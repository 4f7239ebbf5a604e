"""Asks the operator's endpoint about what was said, in OpenAI's moderation format."""

import asyncio
import logging

import httpx2
import msgspec
from prometheus_client import Counter
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.accounts.audit import SERVER
from antiphon.api.delegation import jobs
from antiphon.api.delegation.backend.client import NO_PROXY
from antiphon.api.safety import blocks
from antiphon.api.safety.policy import Policy
from antiphon.api.store.database import Database, first_line

log = logging.getLogger(__name__)

TIMEOUT_S = 5
_CHECKS = Counter("antiphon_moderation_checks", "Requests to the moderation endpoint", ["outcome"])
_PASSED, _FLAGGED, _FAILED = map(_CHECKS.labels, ("passed", "flagged", "failed"))
_DOWN = jobs.Failure("moderation_unavailable", "The moderation endpoint did not answer.")


class _Result(msgspec.Struct):
    flagged: bool
    categories: dict[str, bool | None] = msgspec.field(default_factory=dict)


class _Answer(msgspec.Struct):
    results: list[_Result]


class Moderator:
    def __init__(self, policy: Policy, database: Database) -> None:
        self._policy, self._database = policy, database
        self._http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {policy.key}"} if policy.key else {},
            timeout=None,
            limits=httpx2.Limits(max_connections=None),
            mounts=NO_PROXY,
        )
        self._failing = False

    async def check(self, order: jobs.Order, job: jobs.Moderate) -> jobs.Moderated | jobs.Failure:
        try:
            async with asyncio.timeout(TIMEOUT_S):
                results = await self._ask(list(job.texts.values()))
        except (httpx2.HTTPError, TimeoutError, ValueError) as error:
            _FAILED.inc()
            if not self._failing:
                log.error("Speech goes unchecked: the moderation endpoint gave %s", _cause(error))
            self._failing = True
            return _DOWN
        self._failing, flags = False, []
        for role, result in zip(job.texts, results, strict=True):
            categories = [name for name, applies in result.categories.items() if applies]
            if result.flagged and (action := self._policy.action_for(categories)) != "allow":
                # Nobody is blocked for what the assistant said.
                if action == "block" and not (role == "user" and job.safety_identifier):
                    action = "close"
                flags.append(jobs.Flag(role, action, categories))
        (_FLAGGED if flags else _PASSED).inc()
        for flag in flags:
            if flag.action == "block" and job.safety_identifier:
                # The session may end, and take this job with it.
                await asyncio.shield(self._block(order, job.safety_identifier, flag))
        return jobs.Moderated(flags)

    async def _ask(self, texts: list[str]) -> list[_Result]:
        body = {"input": texts} | ({"model": model} if (model := self._policy.model) else {})
        response = (await self._http.post(self._policy.url, json=body)).raise_for_status()
        results = msgspec.json.decode(response.content, type=_Answer).results
        if len(results) != len(texts):
            raise ValueError
        return results

    async def _block(self, order: jobs.Order, identifier: str, flag: jobs.Flag) -> None:
        which = self._database, SERVER, order.project_id, identifier
        try:
            await asyncio.to_thread(blocks.add, *which, order.session_id, flag.categories)
        except SQLAlchemyError as error:
            log.error("Cannot block the caller of %s: %s", order.session_id, first_line(error))


def _cause(error: Exception) -> str:
    """Never the body, which may quote what was said."""
    if isinstance(error, httpx2.HTTPStatusError):
        return f"status {error.response.status_code}."
    if isinstance(error, ValueError):
        return "an answer that is not in OpenAI's moderation format."
    return f"no answer ({type(error).__name__})."
