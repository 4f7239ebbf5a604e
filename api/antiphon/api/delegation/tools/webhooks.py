"""Runs tool calls: each is recorded before it is sent, so that none is sent twice."""

import asyncio
import hashlib
import json
import logging
import time
from collections import Counter
from contextlib import suppress
from typing import Any, Self

import msgspec
from sqlalchemy.exc import SQLAlchemyError

from antiphon.api.delegation.tools import limits, outcomes
from antiphon.api.delegation.tools.addresses import Reach
from antiphon.api.delegation.tools.delivery import deliver, event_body, is_repeatable
from antiphon.api.delegation.tools.interface import Outcome, Tool, ToolCall
from antiphon.api.delegation.tools.records import Records, unix_ms
from antiphon.api.delegation.tools.registry import Registry
from antiphon.api.delegation.tools.schemas import Schemas
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.database import Database, StoreError, first_line
from antiphon.api.store.tables import ToolCallRow, ToolRow
from antiphon.api.store.vault import KEY_VARIABLE, Vault, open_vault

log = logging.getLogger(__name__)

SWEEP_INTERVAL_S = 60
# A result that is posted to another gateway reaches us only through the database.
POLL_S = 0.5


def record_id(call: ToolCall) -> str:
    """Some backends number their calls from 0 in each response, so `call_id` is not enough."""
    parts = [call.project_id, call.session_id, call.delegation_id, call.call_id]
    digest = hashlib.sha256(json.dumps([*parts, call.name, call.arguments]).encode())
    return f"toolcall_{digest.hexdigest()[:32]}"


class Webhooks:
    """Implements `Tools`."""

    def __init__(self, database: Database, vault: Vault, sender: Sender) -> None:
        self.registry, self.records = Registry(database, vault), Records(database, vault)
        self.schemas, self.sender = Schemas(), sender
        self._open: dict[str, asyncio.Task[Outcome]] = {}
        self._open_by_project: Counter[str] = Counter()
        self._posted: dict[str, asyncio.Event] = {}

    @classmethod
    def from_environment(cls, database: Database) -> Self:
        try:
            return cls(database, open_vault(), Sender(Reach.from_environment()))
        except (ValueError, OSError) as error:
            raise StoreError(str(error)) from None

    async def run(self) -> None:
        try:
            while True:
                with suppress(SQLAlchemyError):
                    await asyncio.to_thread(self.records.sweep, unix_ms())
                await asyncio.sleep(SWEEP_INTERVAL_S)
        finally:
            for task in (tasks := list(self._open.values())):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self.schemas.close()

    async def registered(self, project_id: str) -> list[Tool]:
        if rows := await asyncio.to_thread(self.registry.all, project_id):
            self.schemas.warm()
        rows.sort(key=lambda row: row.name)
        return [Tool(row.name, row.description, row.parameters, row.read_only) for row in rows]

    async def call(self, call: ToolCall) -> Outcome:
        if (key := record_id(call)) not in self._open:
            if (
                len(self._open) >= limits.MAX_OPEN_CALLS
                or self._open_by_project[call.project_id] >= limits.MAX_OPEN_CALLS_PER_PROJECT
            ):
                return outcomes.not_called("unavailable", "too many tool calls are running")
            self._open_by_project[call.project_id] += 1
            self._open[key] = asyncio.create_task(self._run_to_the_end(key, call))
        return await asyncio.shield(self._open[key])

    async def post_result(self, project_id: str, key: str, outcome: Outcome) -> ToolCallRow:
        """The same result may be posted again. It may also overtake its own 202."""
        row = await asyncio.to_thread(self.records.get, project_id, key)
        late = unix_ms() > row.deadline_unix_ms
        row = await asyncio.to_thread(
            self.records.finish, row, outcomes.TIMED_OUT if late else outcome
        )
        if posted := self._posted.get(key):
            posted.set()
        if self.records.outcome(row) != outcome:
            how = f"failed ({row.fault})" if row.fault else "completed"
            raise ProtocolError("tool_call_closed", f"The tool call has already {how}.")
        return row

    async def _run_to_the_end(self, key: str, call: ToolCall) -> Outcome:
        try:
            return await self._run(key, call)
        except SQLAlchemyError as error:
            log.warning("Cannot record a tool call, so it is not made: %s", first_line(error))
            return outcomes.not_called("unavailable", "the server's database failed")
        except Exception as error:
            # Its text might quote the arguments.
            log.error("The tool call %s failed with %s.", key, type(error).__name__)
            return outcomes.INTERRUPTED
        finally:
            del self._open[key]
            self._open_by_project -= Counter([call.project_id])

    async def _run(self, key: str, call: ToolCall) -> Outcome:
        row, tool = await asyncio.to_thread(self._look_up, key, call)
        if row is None:
            if tool is None:
                return outcomes.not_called("unknown_tool", "the project has none of that name")
            row = await asyncio.to_thread(self.records.begin, key, tool, call)
        # Otherwise it has ended, or was begun by a process that has since died.
        elif earlier := self.records.outcome(row):
            return earlier
        elif row.status == "accepted" or call.rejoined:
            return await self._await_result(row)
        elif tool and is_repeatable(tool):
            row = await asyncio.to_thread(self.records.extend, row, "running", tool.timeout_ms)
        else:
            return await self._finish(row, outcomes.INTERRUPTED)
        if outcome := await self._send(tool, row, call):
            return await self._finish(row, outcome)
        row.deadline_unix_ms = unix_ms() + tool.result_timeout_ms
        with suppress(SQLAlchemyError):
            await asyncio.to_thread(self.records.extend, row, "accepted", tool.result_timeout_ms)
        return await self._await_result(row)

    def _look_up(self, key: str, call: ToolCall) -> tuple[ToolCallRow | None, ToolRow | None]:
        project_id = call.project_id
        return self.records.find(project_id, key), self.registry.named(project_id, call.name)

    async def _send(self, tool: ToolRow, row: ToolCallRow, call: ToolCall) -> Outcome | None:
        try:
            async with asyncio.timeout(tool.timeout_ms / 1000):
                arguments = await self._checked(tool, call.arguments)
        except TimeoutError:
            return outcomes.not_called("unavailable", "its arguments could not be checked in time")
        except ValueError as error:
            return outcomes.not_called("invalid_arguments", str(error))
        if not (secrets := self.registry.secrets(tool, time.time())):
            log.warning(
                "Cannot open the secret of %s. Rotate it, or fix %s.", tool.id, KEY_VARIABLE
            )
            return outcomes.not_called("unavailable", "the server cannot open its secret")
        return await deliver(self.sender, tool, row, event_body(row, call, arguments), secrets)

    async def _checked(self, tool: ToolRow, text: str) -> dict[str, Any]:
        if len(encoded := text.encode(errors="surrogatepass")) > limits.MAX_ARGUMENTS_BYTES:
            raise ValueError(f"its arguments are over {limits.MAX_ARGUMENTS_BYTES} bytes")
        try:
            # Some backends write nothing for a function without parameters.
            arguments = msgspec.json.decode(encoded.strip() or b"{}", type=dict[str, Any])
        except outcomes.UNREADABLE:
            raise ValueError("its arguments are not a JSON object") from None
        if faults := await self.schemas.faults(tool.parameters, arguments):
            raise ValueError(f"its arguments break its schema ({faults})")
        return arguments

    async def _await_result(self, row: ToolCallRow) -> Outcome:
        posted = self._posted[row.id] = asyncio.Event()
        try:
            while (left_s := (row.deadline_unix_ms - unix_ms()) / 1000) > 0:
                posted.clear()
                with suppress(SQLAlchemyError):
                    now = await asyncio.to_thread(self.records.get, row.project_id, row.id)
                    if outcome := self.records.outcome(now):
                        return outcome
                with suppress(TimeoutError):
                    await asyncio.wait_for(posted.wait(), min(POLL_S, left_s))
            return await self._finish(row, outcomes.TIMED_OUT)
        finally:
            del self._posted[row.id]

    async def _finish(self, row: ToolCallRow, outcome: Outcome) -> Outcome:
        try:
            row = await asyncio.to_thread(self.records.finish, row, outcome)
        except SQLAlchemyError as error:
            # The caller should still hear what the tool did.
            log.warning("Cannot record how %s ended: %s", row.id, first_line(error))
        return self.records.outcome(row) or outcome
