"""Stores what a journal's entries say of a session, as far as its `store` setting allows."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import asdict
from sqlalchemy import update
from sqlalchemy.orm import Session

from antiphon.api.conversation import journal
from antiphon.api.conversation.journal import JournalEntry
from antiphon.api.store.record_tables import ActivityRow, JournalRow, MessageRow, MetadataRow
from antiphon.api.store.tables import ClientSecret, Project, SessionRow
from antiphon.inference.link.entries import Replay

_TEXT_FIELDS = ("text", "arguments", "output")
_NOT_FOR_FORKS = (
    Replay
    | journal.Checkpoint
    | journal.Metered
    | journal.Message
    | journal.Activity
    | journal.Latency
)


def keep_records(db: Session, row: SessionRow, entries: Sequence[JournalEntry]) -> None:
    store = row.settings.get("store")
    is_kept = store is not False and row.deleted_at is None
    for position, entry in enumerate(entries, row.journal_end - len(entries)):
        match entry:
            case journal.Started():
                _start(db, row, store)
            case journal.Message() if row.keeps_text:
                db.add(MessageRow(session_id=row.id, position=position, **asdict(entry)))
            case journal.Activity() if is_kept:
                _note(db, row, position, entry)
            case journal.Latency() if is_kept:
                row.latency = entry.figures
            case journal.Ended():
                forget_secret(db, row)
        if store and is_kept and not isinstance(entry, _NOT_FOR_FORKS):
            kind, fields = type(entry).__name__, _by_name(entry)
            db.add(JournalRow(session_id=row.id, position=position, kind=kind, fields=fields))


def forget_secret(db: Session, row: SessionRow) -> None:
    """A spent client secret outlives its session, and holds its instructions and history."""
    config = {"model": row.settings["model"]}
    db.execute(update(ClientSecret).filter_by(session_id=row.id).values(config=config))


def metadata_digest(project_id: str, name: str, value: Any) -> str:
    """A query has no types, so the number 7 and the string "7" are alike."""
    spelled = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return hashlib.sha256(json.dumps([project_id, name, spelled]).encode()).hexdigest()[:32]


def _start(db: Session, row: SessionRow, store: bool | None) -> None:
    if store is False:
        return
    row.keeps_text = store or db.get_one(Project, row.project_id).keep_transcripts
    row.recording = "pending" if store else None
    for name, value in (row.settings.get("antiphon", {}).get("metadata") or {}).items():
        digest = metadata_digest(row.project_id, name, value)
        db.add(MetadataRow(session_id=row.id, digest=digest, created_unix_ms=row.created_unix_ms))


def _note(db: Session, row: SessionRow, position: int, news: journal.Activity) -> None:
    fields = {
        name: value
        for name, value in news.fields.items()
        if row.keeps_text or name not in _TEXT_FIELDS
    }
    if known := db.get(ActivityRow, (row.id, news.id)):
        known.fields = known.fields | fields
    else:
        about = {"session_id": row.id, "id": news.id, "position": position, "kind": news.kind}
        db.add(ActivityRow(**about, fields=fields))


def _by_name(value: Any) -> Any:
    """On a link, fields go by position, which would tie the rows to this version."""
    if isinstance(value, msgspec.Struct):
        return {name: _by_name(one) for name, one in asdict(value).items()}
    return [_by_name(one) for one in value] if isinstance(value, tuple) else value
