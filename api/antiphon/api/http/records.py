"""The routes of sessions' records: lists, transcripts, activity, recordings and deletion."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from antiphon.api.conversation.journal import ActivityKind
from antiphon.api.http.credentials import Credentials
from antiphon.api.http.forwarding import refer_to
from antiphon.api.http.gateway import Gateway, no_session
from antiphon.api.http.paging import check_query, page, paging
from antiphon.api.http.resumes import Resumes
from antiphon.api.http.searches import choice, read_search
from antiphon.api.protocol.base import literals
from antiphon.api.protocol.errors import ProtocolError, ServerError
from antiphon.api.records import erasure, queries
from antiphon.api.records.exports import FORMATS
from antiphon.api.store.record_tables import MessageRow
from antiphon.api.store.tables import SessionRow

log = logging.getLogger(__name__)

PAGE_MESSAGES = 200
_RANGE = re.compile(r"bytes=([0-9]{0,15})-([0-9]{0,15})")
# Speech may look like markup, and belongs in no shared cache.
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Records:
    def __init__(self, gateway: Gateway, credentials: Credentials, resumes: Resumes) -> None:
        self._gateway, self._credentials, self._resumes = gateway, credentials, resumes
        self._database, self._recordings = gateway.database, gateway.recordings

    async def sessions(self, request: Request) -> Response:
        caller = await self._credentials.key(request, "records:read")
        search, limit, after = read_search(request)
        await self._gateway.catch_up()
        rows = await asyncio.to_thread(
            queries.list_sessions, self._database, caller.project_id, search, after, limit + 1
        )
        return page([_session(row) for row in rows], limit)

    async def session(self, request: Request) -> Response:
        if request.method == "DELETE":
            return await self._delete(request)
        return JSONResponse(_session(await self._readable(request)))

    async def transcript(self, request: Request) -> Response:
        row = await self._readable(request)
        check_query(request, "format", "include")
        export = FORMATS[choice(request, "format", FORMATS) or "json"]
        acknowledgements = bool(choice(request, "include", ["acknowledgements"]))

        async def read(after: int) -> list[MessageRow]:
            which = self._database, row.id, acknowledgements
            return await asyncio.to_thread(queries.list_messages, *which, after, PAGE_MESSAGES)

        async def pages(rows: list[MessageRow]) -> AsyncIterator[Sequence[MessageRow]]:
            while rows:
                yield rows
                rows = await read(rows[-1].position) if len(rows) == PAGE_MESSAGES else []

        # The first page is read while a fault can still be an error response.
        body = export.write(pages(await read(-1)))
        return StreamingResponse(body, headers=_HEADERS, media_type=export.media_type)

    async def activity(self, request: Request) -> Response:
        row = await self._readable(request)
        limit, after = paging(request, "type")
        kind = choice(request, "type", literals(ActivityKind))
        rows = await asyncio.to_thread(
            queries.list_activity, self._database, row.id, kind, after, limit + 1
        )
        return page([{"id": one.id, "type": one.kind, **one.fields} for one in rows], limit)

    async def content(self, request: Request) -> Response:
        row = await self._readable(request)
        size = await self._recording_bytes(row)
        start, end = _range(request.headers.get("range", ""), size)
        headers = _HEADERS | {"Accept-Ranges": "bytes", "Content-Length": str(end - start)}
        if is_part := end - start < size:
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        body = self._recordings.read(row.id, start, start if request.method == "HEAD" else end)
        return StreamingResponse(body, 206 if is_part else 200, headers, "audio/wav")

    async def erase(self, request: Request) -> Response:
        """Deletes every session of one `safety_identifier`."""
        caller = await self._credentials.key(request, "records:write")
        which = self._database, caller.project_id, request.path_params["identifier"]
        await self._gateway.catch_up()
        count = 0
        while rows := await asyncio.to_thread(erasure.delete_identified, *which, time.time()):
            count += len(rows)
            for row in rows:
                await self._end_own(row)
                if row.recording:
                    await self._recordings.settle(row.id)
        await asyncio.to_thread(erasure.empty_write_ahead_log, self._database)
        return JSONResponse({"object": "safety_identifier.erased", "deleted_sessions": count})

    async def _end_own(self, row: SessionRow) -> None:
        # Another gateway ends its own call once it sees that the row is deleted.
        if row.closed_at is None and row.gateway_id == self._gateway.roster.gateway_id:
            await self._resumes.hang_up(row)
            await self._gateway.catch_up()

    async def _delete(self, request: Request) -> Response:
        caller = await self._credentials.key(request, "records:write")
        row = await self._find(caller.project_id, request)
        await self._end_own(row)
        await asyncio.to_thread(erasure.delete_session, self._database, row.id, time.time())
        await asyncio.to_thread(erasure.empty_write_ahead_log, self._database)
        await self._recordings.settle(row.id)
        return JSONResponse({"id": row.id, "object": "live.session", "deleted": True})

    async def _recording_bytes(self, row: SessionRow) -> int:
        if row.recording is None:
            message = f"The session '{row.id}' has no recording: it did not set 'store' to true."
            raise ProtocolError("not_found", message)
        if row.closed_at is None:
            raise ProtocolError("session_active", "The recording is ready once the session ends.")
        if row.recording == "pending" and not await self._recordings.is_whole(row):
            raise ServerError("server_unavailable", "The recording is being stored. Try again.")
        try:
            return await self._recordings.size(row.id)
        except FileNotFoundError:
            message = f"The recording of '{row.id}' could not be stored, or is no longer there."
            raise ProtocolError("not_found", message) from None
        except OSError as error:
            log.warning("Cannot read the recording of %s: %s", row.id, error)
            raise ServerError("server_unavailable", "The recording cannot be read now.") from None

    async def _readable(self, request: Request) -> SessionRow:
        caller = await self._credentials.key(request, "records:read")
        return await self._find(caller.project_id, request)

    async def _find(self, project_id: str, request: Request) -> SessionRow:
        row = await self._gateway.session(project_id, request.path_params["id"])
        if row.deleted_at is not None:
            raise no_session(row.id)
        # Its own gateway has the latest words, and may have the recording on its disk.
        if row.closed_at is None or row.recording:
            refer_to(row.gateway_id)
        return row


def _session(row: SessionRow) -> dict[str, Any]:
    return row.settings | {
        "id": row.id,
        "object": "live.session",
        "status": "active" if row.closed_at is None else "closed",
        "created_at": row.created_at,
        "closed_at": row.closed_at,
        "close_reason": row.close_reason,
        "usage": {"seconds": row.usage_s},
        "latency": row.latency,
        "recording": row.recording,
        "notice_played_at": row.notice_played_at,
    }


def _range(header: str, size: int) -> tuple[int, int]:
    """For players that seek. A server may answer any range with the whole (RFC 9110, 14.2)."""
    if (asked := _RANGE.fullmatch(header)) and any(asked.groups()):
        first, last = asked.groups()
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start < end:
            return start, end
    return 0, size
