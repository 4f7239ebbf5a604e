"""Takes recordings from media to the spool, from there to the shelf, and off it again.

The first step needs no database. The others follow the session's row, so any can be repeated.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from weakref import WeakValueDictionary

from sqlalchemy import select, update

from antiphon.api.fleet import control
from antiphon.api.fleet.follower import Follower
from antiphon.api.records.shelves import Folder, Shelf
from antiphon.api.records.spool import Spool
from antiphon.api.store.database import Database
from antiphon.api.store.tables import SessionRow

log = logging.getLogger(__name__)

COLLECT_INTERVAL_S = 0.25
PIECE_BYTES = 1 << 20
BATCH_RECORDINGS = 256
_AT_ONCE = 4
_MAX_ROUNDS = 64


class Recordings:
    def __init__(
        self,
        database: Database,
        gateway_id: str,
        followers: Mapping[str, Follower],
        spool: Spool,
        shelf: Shelf,
        shelf_is_shared: bool = True,
    ) -> None:
        self._shelf_is_shared = shelf_is_shared
        self._database, self._gateway_id, self._followers = database, gateway_id, followers
        self._spool, self._shelf = spool, shelf
        # One for each media process, and one for each session.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def follow(self, follower: Follower) -> None:
        while True:
            await self._collect(follower)
            await asyncio.sleep(COLLECT_INTERVAL_S)

    async def settle_all(self) -> int:
        """Settles a batch of those that wait to be shelved or removed. Returns how many it did."""
        session_ids, done = await asyncio.to_thread(self._unsettled), 0

        async def work() -> None:
            nonlocal done
            while session_ids:
                settled = await self.settle(session_ids.pop())
                done += settled

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))
        return done

    async def settle(self, session_id: str) -> bool:
        """Brings the recording into line with its row. False if that must wait."""
        async with self._lock(session_id):
            row = await asyncio.to_thread(self._row, session_id)
            if row.recording == "pending" and not await self.is_whole(row):
                return False
            try:
                await asyncio.to_thread(self._settle, row)
            except OSError as error:
                log.warning("Cannot move or remove the recording of %s yet: %s", row.id, error)
                return False
        return True

    async def is_whole(self, row: SessionRow) -> bool:
        """Whether this gateway's spool has all that it will get of a pending recording."""
        if row.closed_at is None or row.gateway_id != self._gateway_id:
            return False
        if (follower := self._followers.get(row.media_id)) is None:
            return True
        unfinished = await self._collect(follower)
        return unfinished is not None and row.id not in unfinished

    async def size(self, session_id: str) -> int:
        return await self._anywhere(session_id, lambda shelf, name: shelf.size(name))

    async def read(self, session_id: str, start: int, end: int) -> AsyncIterator[bytes]:
        for at in range(start, end, PIECE_BYTES):
            yield await self._piece(session_id, at, min(end, at + PIECE_BYTES))

    def remove_strays(self, older_than_unix_s: float) -> None:
        """Of sessions whose media process died before their rows were stored, or that left."""
        for path in self._spool.folder.glob("*.wav"):
            with suppress(FileNotFoundError), self._database() as db:
                row = db.get(SessionRow, path.stem)
                if row and row.gateway_id != self._gateway_id:
                    is_stray = row.closed_at is not None or row.deleted_at is not None
                else:
                    is_old = path.stat().st_mtime < older_than_unix_s
                    is_stray = is_old and (row is None or row.recording != "pending")
                if is_stray:
                    path.unlink()

    async def _piece(self, session_id: str, start: int, end: int) -> bytes:
        return await self._anywhere(session_id, lambda shelf, name: shelf.read(name, start, end))

    async def _anywhere[T](self, session_id: str, act: Callable[[Shelf, str], T]) -> T:
        """It may move to the shelf in mid-download."""
        name = self._spool.path(session_id).name
        with suppress(FileNotFoundError, NotADirectoryError):
            return await asyncio.to_thread(act, Folder(self._spool.folder), name)
        return await asyncio.to_thread(act, self._shelf, name)

    async def _collect(self, follower: Follower) -> list[str] | None:
        """Returns the sessions whose tapes media still holds, if it answers."""
        async with self._lock(follower.media_id):
            request, unfinished = control.Collect({}, []), None
            for _ in range(_MAX_ROUNDS):
                if (answer := await follower.collect(request)) is None:
                    return None
                unfinished = answer.unfinished
                if not answer.takes:
                    break
                discarded = await asyncio.to_thread(self._spool.write, answer.takes)
                ends = {t.session_id: t.end for t in answer.takes if t.session_id not in discarded}
                request = control.Collect(ends, discarded)
            return unfinished

    def _lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def _row(self, session_id: str) -> SessionRow:
        with self._database() as db:
            return db.get_one(SessionRow, session_id)

    def _unsettled(self) -> list[str]:
        some = select(SessionRow.id).limit(BATCH_RECORDINGS)
        ended = some.filter_by(recording="pending", gateway_id=self._gateway_id).where(
            SessionRow.closed_at.is_not(None)
        )
        deleted = some.filter_by(recording="stored").where(SessionRow.deleted_at.is_not(None))
        if not self._shelf_is_shared:
            deleted = deleted.filter_by(gateway_id=self._gateway_id)
        with self._database() as db:
            return [*db.scalars(ended), *db.scalars(deleted)]

    def _settle(self, row: SessionRow) -> None:
        path, state = self._spool.path(row.id), None
        if row.recording and row.deleted_at is not None:
            if path.exists():
                path.unlink()
            self._shelf.delete(path.name)
            if not self._shelf_is_shared and row.gateway_id != self._gateway_id:
                # Its own gateway has it, and must still find the row marked.
                return
        elif row.recording == "pending":
            if path.exists():
                self._shelf.take(path)
            state = "failed"
            with suppress(FileNotFoundError):
                self._shelf.size(path.name)
                state = "stored"
        else:
            return
        with self._database.begin() as db:
            db.execute(update(SessionRow).filter_by(id=row.id).values(recording=state))
