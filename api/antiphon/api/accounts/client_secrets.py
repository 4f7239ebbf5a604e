"""Short-lived credentials for browsers, each bound to one session and its configuration."""

import math
import secrets
import time
from typing import Any

from sqlalchemy import ColumnElement, and_, delete, exists, or_, select, update

from antiphon.api.accounts.keys import digest
from antiphon.api.conversation.journal import Caller, new_session_id
from antiphon.api.protocol.limits import CONNECT_TIMEOUT_S, MAX_SESSION_S
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ApiKey, ClientSecret

PREFIX = "ek_"


def create(
    database: Database, caller: Caller, config: dict[str, Any], lifetime_s: int
) -> tuple[str, ClientSecret]:
    value = f"{PREFIX}{secrets.token_hex(24)}"
    row = ClientSecret(
        session_id=new_session_id(),
        sha256=digest(value),
        project_id=caller.project_id,
        key_id=caller.key_id,
        config=config,
        expires_at=math.ceil(time.time()) + lifetime_s,
    )
    with database.begin() as db:
        db.add(row)
    return value, row


def find(database: Database, value: str) -> ClientSecret | None:
    """Even one that is spent or expired, which can still steer its own session."""
    return _find(database, ClientSecret.sha256 == digest(value))


def find_by_ticket(database: Database, ticket_id: str) -> ClientSecret | None:
    return _find(database, ClientSecret.ticket_id == ticket_id)


def add_ticket(database: Database, session_id: str, ticket_id: str, ticket: dict[str, Any]) -> bool:
    """Replaces any earlier one. False if the secret is no longer good."""
    return _change(database, session_id, _is_good(), ticket_id=ticket_id, ticket=ticket)


def spend(database: Database, session_id: str, user: str) -> bool:
    """Of any number of attempts, at most one succeeds."""
    return _change(database, session_id, _is_good(), spent_by=user)


def refund(database: Database, session_id: str, user: str) -> None:
    """For a start that media refused. Its ticket, if it had one, is gone all the same."""
    mine = ClientSecret.spent_by == user
    _change(database, session_id, mine, spent_by=None, ticket_id=None, ticket=None)


def purge(database: Database) -> None:
    """Deletes those that can neither start a session nor still have one."""
    now_s = time.time()
    unused = and_(ClientSecret.spent_by.is_(None), ClientSecret.expires_at < int(now_s))
    outlived = ClientSecret.expires_at < int(now_s) - MAX_SESSION_S - CONNECT_TIMEOUT_S
    with database.begin() as db:
        db.execute(delete(ClientSecret).where(or_(unused, outlived)))


def _key_is_live() -> ColumnElement[bool]:
    dead = or_(ApiKey.revoked_at.is_not(None), ApiKey.expires_at <= int(time.time()))
    return ~exists().where(ApiKey.id == ClientSecret.key_id, dead)


def _is_good() -> ColumnElement[bool]:
    fresh = ClientSecret.expires_at > int(time.time())
    return and_(ClientSecret.spent_by.is_(None), fresh, _key_is_live())


def _find(database: Database, condition: ColumnElement[bool]) -> ClientSecret | None:
    with database() as db:
        return db.scalar(select(ClientSecret).where(condition, _key_is_live()))


def _change(
    database: Database, session_id: str, condition: ColumnElement[bool], **values: Any
) -> bool:
    change = update(ClientSecret).where(ClientSecret.session_id == session_id, condition)
    with database.begin() as db:
        return db.connection().execute(change.values(values)).rowcount == 1
