"""Ties what is stored to a `safety_identifier`, by a digest that differs between projects."""

import hashlib
import json
from collections.abc import Sequence

from sqlalchemy.orm import Session

from antiphon.api.conversation.journal import Activity, Ended, JournalEntry, Started
from antiphon.api.store.tables import SessionRow


def digest(project_id: str, identifier: str) -> str:
    return hashlib.sha256(json.dumps([project_id, identifier]).encode()).hexdigest()[:32]


def keep_safety(db: Session, row: SessionRow, entries: Sequence[JournalEntry]) -> None:
    """These two facts are noted whatever `store` says, the digest only until the call ends."""
    for entry in entries:
        match entry:
            case Started(settings={"safety_identifier": identifier}):
                row.safety_digest = digest(row.project_id, identifier)
            case Activity(kind="notice", fields={"status": "spoken", "played_at": played_at}):
                row.notice_played_at = played_at
            case Ended() if row.settings.get("store") is False:
                row.safety_digest = None
