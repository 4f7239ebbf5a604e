"""Projects' keys and operators' keys. Only a key's hash is stored."""

import hashlib
import secrets
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit, projects
from antiphon.api.accounts.requests import CreateProject, OperatorKeyFields, show_limits
from antiphon.api.conversation.journal import Caller
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.account_tables import OperatorKey
from antiphon.api.store.database import Database, StoreError
from antiphon.api.store.tables import ApiKey, Key, Project

_PLAIN = OperatorKeyFields()


def ensure_project(database: Database, name: str, actor: str = audit.SERVER) -> Project:
    with suppress(ProtocolError):
        return projects.find(database, name)
    # The unique name settles a race between two commands.
    with suppress(ProtocolError):
        return projects.create(database, actor, CreateProject(name=name))
    return projects.find(database, name)


def new_secret(*, operator: bool = False) -> str:
    return f"sk-antiphon-{'admin-' * operator}{secrets.token_hex(24)}"


def digest(secret: str) -> str:
    # Keys are random, so a slow password hash would add only delay.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def status(key: Key, now_s: float) -> Literal["active", "expired", "revoked"]:
    if key.revoked_at is not None:
        return "revoked"
    return "expired" if key.expires_at is not None and now_s >= key.expires_at else "active"


def check(key: Key, now_s: float) -> None:
    if (state := status(key, now_s)) != "active":
        cause = "was revoked" if state == "revoked" else "has expired"
        raise ProtocolError("invalid_api_key", f"The API key {cause}.")


def family(key: ApiKey) -> str:
    """What its quotas are counted under."""
    return key.family_id or key.id


def find_key(database: Database, secret: str) -> Key | None:
    """Of either kind, and even if it is no longer good."""
    with database() as db:
        return _find(db, secret)


def find_caller(database: Database, secret: str) -> Caller | None:
    key = find_key(database, secret)
    if isinstance(key, ApiKey) and status(key, time.time()) == "active":
        return Caller(key.project_id, key.id)
    return None


def get(database: Database, key_id: str) -> Key:
    with database() as db:
        return _get(db, key_id)


def list_keys(
    database: Database, project_id: str | None, after: str | None = None, limit: int | None = None
) -> list[Key]:
    """The project's, or else the operators'."""
    table, owner = _owner(project_id)
    query = select(table).filter_by(**owner).where(table.id > (after or ""))
    with database() as db:
        return list(db.scalars(query.order_by(table.id).limit(limit)))


def add_key(
    database: Database,
    project: Project | None,
    secret: str,
    actor: str = audit.SERVER,
    fields: OperatorKeyFields = _PLAIN,
) -> Key:
    """Without a project, it is an operator's."""
    values = _values(fields, {})
    with database.begin() as db:
        project_id = projects.get_active(db, project.id).id if project else None
        key = _add(db, project_id, secret, **values)
        _record(db, actor, "created", key, **values)
    return key


def adopt_key(database: Database, project: Project | None, secret: str) -> Key:
    """Takes `secret` from the environment, in place of any that was adopted before.

    One that an operator revoked stays revoked.
    """
    table, owner = _owner(project_id := project.id if project else None)
    with database.begin() as db:
        # Gateways that start together take turns.
        db.execute(update(Project).filter_by(name=projects.DEFAULT).values(name=projects.DEFAULT))
        if (key := _find(db, secret)) and project_of(key) != project_id:
            variable = "ANTIPHON_API_KEY" if project else "ANTIPHON_OPERATOR_KEY"
            whose = "another project's" if project_of(key) else "an operator's"
            raise StoreError(f"{variable} is {whose} key. Unset it or change it.")
        for old in db.scalars(select(table).filter_by(adopted=True, revoked_at=None, **owner)):
            if old is not key:
                old.revoked_at = int(time.time())
                _record(db, audit.SERVER, "revoked", old)
        if key is None:
            _record(db, audit.SERVER, "created", key := _add(db, project_id, secret, adopted=True))
        elif key.adopted and key.revoked_at is not None:
            _record(db, audit.SERVER, "updated", key, **audit.apply(key, {"revoked_at": None}))
    return key


def change(database: Database, actor: str, key_id: str, fields: OperatorKeyFields) -> Key:
    with database.begin() as db:
        key = _get_unrevoked(db, key_id)
        if changes := audit.apply(key, _values(fields, getattr(key, "limits", {}))):
            _record(db, actor, "updated", key, **changes)
    return key


def rotate(database: Database, actor: str, key_id: str, overlap_s: int) -> tuple[Key, str]:
    """The new key has the old one's powers, quotas and length of life."""
    now_s = int(time.time())
    with database.begin() as db:
        old = _get_unrevoked(db, key_id)
        if old.replaced_by:
            message = f"That key was replaced by '{old.replaced_by}'. Rotate that one."
            raise ProtocolError("key_retired", message)
        values: dict[str, Any] = {"name": old.name}
        if old.expires_at is not None:
            values["expires_at"] = now_s + old.expires_at - old.created_at
        if isinstance(old, ApiKey):
            values |= {"scopes": old.scopes, "limits": old.limits, "family_id": family(old)}
        secret = new_secret(operator=isinstance(old, OperatorKey))
        new = _add(db, project_of(old), secret, **values)
        old.replaced_by = new.id
        old.expires_at = min(now_s + overlap_s, old.expires_at or now_s + overlap_s)
        _record(db, actor, "rotated", old, replaced_by=new.id, expires_at=old.expires_at)
    return new, secret


def revoke(database: Database, actor: str, key_id: str) -> Key:
    with database.begin() as db:
        key = _get(db, key_id, lock=True)
        # Or the next start would bring it back.
        key.adopted = False
        if key.revoked_at is None:
            key.revoked_at = int(time.time())
            _record(db, actor, "revoked", key)
    return key


def note_uses(database: Database, used_at: Mapping[str, int]) -> None:
    with database.begin() as db:
        for key_id, unix_s in sorted(used_at.items()):
            table = _table(key_id)
            db.execute(update(table).filter_by(id=key_id).values(last_used_at=unix_s))


def project_of(key: Key) -> str | None:
    return key.project_id if isinstance(key, ApiKey) else None


def describe(key: Key) -> dict[str, Any]:
    times = ("created_at", "expires_at", "revoked_at", "last_used_at")
    record = {
        "id": key.id,
        "object": "organization.admin_api_key",
        "name": key.name,
        "status": status(key, time.time()),
        "ends_with": key.hint,
        "redacted_value": f"...{key.hint}",
        **{name: getattr(key, name) for name in times},
        "replaced_by": key.replaced_by,
    }
    if isinstance(key, ApiKey):
        record |= {"object": "organization.project.api_key", "project_id": key.project_id}
        record |= {"scopes": key.scopes, "limits": show_limits(key.limits)}
    return record


def no_key(key_id: str) -> ProtocolError:
    if key_id.startswith("sk-"):
        return ProtocolError("not_found", "That is a key's secret. Give its ID, such as key_01a2.")
    return ProtocolError("not_found", f"There is no key '{excerpt(key_id)}'.")


def _owner(project_id: str | None) -> tuple[type[Key], dict[str, str]]:
    return (ApiKey, {"project_id": project_id}) if project_id else (OperatorKey, {})


def _table(key_id: str) -> type[Key]:
    return OperatorKey if key_id.startswith("admin_") else ApiKey


def _find(db: Session, secret: str) -> Key | None:
    sha256 = digest(secret)
    return db.scalar(select(ApiKey).filter_by(sha256=sha256)) or db.scalar(
        select(OperatorKey).filter_by(sha256=sha256)
    )


def _get(db: Session, key_id: str, *, lock: bool = False) -> Key:
    table = _table(key_id)
    if lock:
        # A write, since SQLite locks for no read.
        db.execute(update(table).filter_by(id=key_id).values(name=table.name))
    if (key := db.get(table, key_id)) is None:
        raise no_key(key_id)
    return key


def _get_unrevoked(db: Session, key_id: str) -> Key:
    if (key := _get(db, key_id, lock=True)).revoked_at is not None:
        raise ProtocolError("key_retired", f"The key '{key_id}' is revoked. Make a new one.")
    return key


def _values(fields: OperatorKeyFields, limits: Mapping[str, int]) -> dict[str, Any]:
    values = fields.values(limits)
    if lifetime_s := values.pop("expires_in_seconds", None):
        values["expires_at"] = int(time.time()) + lifetime_s
    return values


def _add(db: Session, project_id: str | None, secret: str, **values: Any) -> Key:
    table, owner = _owner(project_id)
    key = table(
        id=f"{'key' if project_id else 'admin'}_{uuid.uuid7().hex}",
        sha256=digest(secret),
        # Four characters would give away too much of a short key that someone chose.
        hint=secret[-4:] if len(secret) >= 20 else "",
        created_at=int(time.time()),
        **{"adopted": False} | owner | values,
    )
    db.add(key)
    return key


def _record(db: Session, actor: str, verb: str, key: Key, **about: Any) -> None:
    kind = "api_key" if isinstance(key, ApiKey) else "admin_api_key"
    audit.record(db, actor, f"{kind}.{verb}", project_of(key), key.id, **about)
