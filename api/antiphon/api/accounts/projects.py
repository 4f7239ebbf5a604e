"""Projects: their names, settings and quotas."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.accounts.requests import ChangeSettings, CreateProject, show_limits, tidy_name
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ApiKey, Project

DEFAULT = "default"


def get(db: Session, id_or_name: str, *, lock: bool = False) -> Project:
    tidy = tidy_name(id_or_name)
    # Names from earlier versions were stored as they came.
    for match in Project.id == tidy, Project.name == id_or_name, Project.name == tidy:
        query = select(Project).where(match)
        if project := db.scalar(query.with_for_update(key_share=True) if lock else query):
            return project
    raise ProtocolError("not_found", f"There is no project '{excerpt(id_or_name)}'.")


def get_active(db: Session, id_or_name: str) -> Project:
    """Locked, for a change."""
    if (project := get(db, id_or_name, lock=True)).archived_at is not None:
        raise ProtocolError("project_archived", f"The project '{project.name}' is archived.")
    return project


def find(database: Database, id_or_name: str) -> Project:
    with database() as db:
        return get(db, id_or_name)


def page(database: Database, archived: bool, after: str | None, limit: int | None) -> list[Project]:
    """Oldest first, but for those made before IDs sorted by age."""
    query = select(Project).where(Project.id > (after or "")).order_by(Project.id).limit(limit)
    with database() as db:
        return list(db.scalars(query if archived else query.filter_by(archived_at=None)))


def create(database: Database, actor: str, fields: CreateProject) -> Project:
    values = fields.values({})
    project = Project(id=f"proj_{uuid.uuid7().hex}", created_at=int(time.time()), **values)
    with _unique(), database.begin() as db:
        db.add(project)
        audit.record(db, actor, "project.created", project.id, project.id, **values)
    return project


def change(database: Database, actor: str | None, which: str, fields: ChangeSettings) -> Project:
    with _unique(), database.begin() as db:
        project = get_active(db, which)
        values = fields.values(project.limits)
        if project.name == DEFAULT != values.get("name", DEFAULT):
            raise ProtocolError("invalid_value", "The default project keeps its name.", "name")
        if changes := audit.apply(project, values):
            audit.record(db, actor, "project.updated", project.id, project.id, **changes)
    return project


def archive(database: Database, actor: str, which: str) -> Project:
    """Revokes its keys for good. Its usage stays, and its records go as retention has it."""
    with database.begin() as db:
        if (project := get(db, which, lock=True)).name == DEFAULT:
            message = "The default project cannot be archived. Revoke its keys instead."
            raise ProtocolError("invalid_value", message)
        if project.archived_at is None:
            project.archived_at = int(time.time())
            keys = db.scalars(
                select(ApiKey).filter_by(project_id=project.id, revoked_at=None)
            ).all()
            for key in keys:
                key.revoked_at = project.archived_at
            revoked = [key.id for key in keys]
            audit.record(db, actor, "project.archived", project.id, project.id, revoked=revoked)
    return project


def describe(project: Project) -> dict[str, Any]:
    return {
        "id": project.id,
        "object": "organization.project",
        "name": project.name,
        "status": "active" if project.archived_at is None else "archived",
        "created_at": project.created_at,
        "archived_at": project.archived_at,
        "retention_days": project.retention_days,
        "keep_transcripts": project.keep_transcripts,
        "allow_shadows": project.allow_shadows,
        "opening_notice": project.opening_notice,
        "limits": show_limits(project.limits),
    }


@contextmanager
def _unique() -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        raise ProtocolError("project_exists", "A project has that name already.", "name") from None
