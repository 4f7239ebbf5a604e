"""The record of each tool call. The first outcome to be written stands."""

import time
from collections.abc import Mapping
from typing import Any, cast

from sqlalchemy import delete, exists, select, tuple_, update

from antiphon.api.delegation.tools import limits, outcomes
from antiphon.api.delegation.tools.interface import Fault, Outcome, ToolCall
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database
from antiphon.api.store.tables import Project, SessionRow, ToolCallRow, ToolRow
from antiphon.api.store.vault import Vault

_OPEN = ToolCallRow.status.in_(("running", "accepted"))
# A call's own process has this long after the deadline to write the outcome.
GRACE_MS = 5_000


def unix_ms() -> int:
    return time.time_ns() // 1_000_000


class Records:
    """Every method but `outcome` blocks on the database."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def begin(self, record_id: str, tool: ToolRow, call: ToolCall) -> ToolCallRow:
        kept, now_ms = call.store, unix_ms()
        with self._database() as db:
            if kept is None:
                kept = db.get_one(Project, call.project_id).keep_transcripts
            if db.scalar(select(SessionRow.deleted_at).filter_by(id=call.session_id)):
                kept = False
        # Whatever the model wrote must be storable: no NUL, and no half of a surrogate pair.
        arguments = call.arguments.replace("\0", "?").encode(errors="replace")
        row = ToolCallRow(
            id=record_id,
            project_id=call.project_id,
            session_id=call.session_id,
            delegation_id=call.delegation_id,
            tool_id=tool.id,
            name=tool.name,
            status="running",
            attempts=0,
            kept=kept,
            arguments=arguments[: limits.MAX_ARGUMENTS_BYTES].decode(errors="ignore")
            if kept
            else None,
            created_unix_ms=now_ms,
            deadline_unix_ms=now_ms + tool.timeout_ms,
        )
        with self._database.begin() as db:
            db.add(row)
        return row

    def find(self, project_id: str, record_id: str) -> ToolCallRow | None:
        with self._database() as db:
            row = db.get(ToolCallRow, record_id) if record_id.isprintable() else None
        return row if row and row.project_id == project_id else None

    def get(self, project_id: str, record_id: str) -> ToolCallRow:
        if row := self.find(project_id, record_id):
            return row
        raise ProtocolError("not_found", f"There is no tool call '{excerpt(record_id)}'.")

    def page(
        self, project_id: str, filters: Mapping[str, str], after: str | None, count: int
    ) -> list[ToolCallRow]:
        """Newest first."""
        query = select(ToolCallRow).filter_by(project_id=project_id, **filters).limit(count)
        order = ToolCallRow.created_unix_ms, ToolCallRow.id
        if after is not None:
            last = self.get(project_id, after)
            query = query.where(tuple_(*order) < (last.created_unix_ms, last.id))
        with self._database() as db:
            return list(db.scalars(query.order_by(*(column.desc() for column in order))))

    def extend(self, row: ToolCallRow, status: str, timeout_ms: int) -> ToolCallRow:
        return self._change(row, status=status, deadline_unix_ms=unix_ms() + timeout_ms)

    def finish(self, row: ToolCallRow, outcome: Outcome) -> ToolCallRow:
        """Returns the row as it then stands, which may hold an earlier outcome."""
        return self._change(
            row,
            status="failed" if outcome.failed else "completed",
            fault=outcome.fault,
            output=outcome.output if row.kept else self._vault.seal(outcome.output),
            finished_unix_ms=unix_ms(),
        )

    def outcome(self, row: ToolCallRow) -> Outcome | None:
        if row.finished_unix_ms is None:
            return None
        output = row.output if row.kept else row.output and self._vault.open(row.output)
        return Outcome(output, cast("Fault | None", row.fault)) if output else outcomes.FORGOTTEN

    def sweep(self, now_ms: int) -> None:
        """Closes the calls whose process died, and erases what is no longer to be kept."""
        with self._database() as db:
            overdue = ToolCallRow.deadline_unix_ms < now_ms - GRACE_MS
            abandoned = list(db.scalars(select(ToolCallRow).where(_OPEN, overdue)))
        for row in abandoned:
            self.finish(
                row, outcomes.INTERRUPTED if row.status == "running" else outcomes.TIMED_OUT
            )
        finished_ms = ToolCallRow.finished_unix_ms
        with self._database.begin() as db:
            # The others go with their sessions, when their projects say.
            stray = ~exists().where(
                SessionRow.id == ToolCallRow.session_id, SessionRow.deleted_at.is_(None)
            )
            old = finished_ms < now_ms - limits.RETENTION_S * 1000
            db.execute(delete(ToolCallRow).where(old, stray))
            db.execute(
                update(ToolCallRow)
                .where(~ToolCallRow.kept, ToolCallRow.output.is_not(None))
                .where(finished_ms < now_ms - limits.UNKEPT_OUTPUT_S * 1000)
                .values(output=None)
            )

    def _change(self, row: ToolCallRow, **values: Any) -> ToolCallRow:
        """`values` apply only while the call is open. The attempts in `row` are noted anyway."""
        change = update(ToolCallRow).filter_by(id=row.id)
        with self._database.begin() as db:
            db.execute(change.where(_OPEN).values(values))
            db.execute(
                change.where(ToolCallRow.attempts < row.attempts).values(
                    attempts=row.attempts, http_status=row.http_status
                )
            )
            return db.get_one(ToolCallRow, row.id)
