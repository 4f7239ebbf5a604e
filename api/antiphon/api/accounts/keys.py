"""Projects and their keys. Only a key's hash is stored."""

import hashlib
import secrets
import time
from contextlib import suppress

from sqlalchemy import select, update
from sqlalchemy.exc import IntegrityError

from antiphon.api.conversation.journal import Caller
from antiphon.api.store.database import Database, StoreError
from antiphon.api.store.tables import ApiKey, Project

DEFAULT_PROJECT = "default"


def ensure_project(database: Database, name: str) -> Project:
    # The unique name settles a race between two commands.
    with suppress(IntegrityError), database.begin() as db:
        db.add(Project(id=f"proj_{secrets.token_hex(12)}", name=name, created_at=int(time.time())))
    with database() as db:
        return db.scalars(select(Project).filter_by(name=name)).one()


def new_secret() -> str:
    return f"sk-antiphon-{secrets.token_hex(24)}"


def add_key(database: Database, project: Project, secret: str) -> ApiKey:
    with database.begin() as db:
        db.add(key := _new_row(project, secret, adopted=False))
    return key


def adopt_key(database: Database, project: Project, secret: str) -> None:
    """Makes `secret` a key of the project, in place of any that was adopted before."""
    with database.begin() as db:
        key = db.scalar(select(ApiKey).filter_by(sha256=digest(secret)))
        if key and key.project_id != project.id:
            raise StoreError("ANTIPHON_API_KEY is another project's key. Unset it or change it.")
        db.execute(
            update(ApiKey)
            .filter_by(project_id=project.id, adopted=True, revoked_at=None)
            .values(revoked_at=int(time.time()))
        )
        if key:
            key.revoked_at = None
        else:
            db.add(_new_row(project, secret, adopted=True))


def list_keys(database: Database, project_name: str | None) -> list[tuple[ApiKey, Project]]:
    query = select(ApiKey, Project).join(Project).order_by(Project.name, ApiKey.created_at)
    if project_name is not None:
        query = query.where(Project.name == project_name)
    with database() as db:
        return [(key, project) for key, project in db.execute(query)]


def find_caller(database: Database, secret: str) -> Caller | None:
    with database() as db:
        key = db.scalar(select(ApiKey).filter_by(sha256=digest(secret), revoked_at=None))
    return Caller(key.project_id, key.id) if key else None


def digest(secret: str) -> str:
    # Keys are random, so a slow password hash would add only delay.
    return hashlib.sha256(secret.encode()).hexdigest()


def _new_row(project: Project, secret: str, *, adopted: bool) -> ApiKey:
    return ApiKey(
        id=f"key_{secrets.token_hex(12)}",
        project_id=project.id,
        sha256=digest(secret),
        # Four characters would give away too much of a short key that someone chose.
        hint=secret[-4:] if len(secret) >= 20 else "",
        adopted=adopted,
        created_at=int(time.time()),
    )
