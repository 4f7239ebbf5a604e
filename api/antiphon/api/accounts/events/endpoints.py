"""A project's webhook endpoints, and the log of what was sent to them."""

import time
import uuid
from collections.abc import Mapping

from sqlalchemy import delete, func, select, tuple_
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit, projects
from antiphon.api.accounts.events.announce import KIND
from antiphon.api.accounts.events.requests import ChangeEndpoint, CreateEndpoint
from antiphon.api.conversation.journal import Caller
from antiphon.api.outbox.queue import requeue
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.account_tables import EndpointRow, OutboxRow
from antiphon.api.store.database import Database
from antiphon.api.store.signers import renew_secret
from antiphon.api.store.vault import Vault

MAX_ENDPOINTS = 16
OVERLAP_S = 24 * 60 * 60


class Endpoints:
    """Every method blocks on the database."""

    def __init__(self, database: Database, vault: Vault) -> None:
        self._database, self._vault = database, vault

    def create(self, caller: Caller, fields: CreateEndpoint) -> tuple[EndpointRow, str]:
        row = EndpointRow(
            id=f"whe_{uuid.uuid7().hex}",
            project_id=caller.project_id,
            created_at=int(time.time()),
            **dict(fields) | {"name": fields.name or ""},
        )
        secret = self._renew(row, 0)
        with self._database.begin() as db:
            # The lock on PostgreSQL, and the insert on SQLite, hold off any other.
            projects.get(db, caller.project_id, lock=True)
            db.add(row)
            count = select(func.count()).where(EndpointRow.project_id == caller.project_id)
            if db.scalars(count).one() > MAX_ENDPOINTS:
                message = f"A project can have {MAX_ENDPOINTS} webhook endpoints. Delete one first."
                raise ProtocolError("too_many_endpoints", message)
            _record(db, caller, "created", row)
        return row, secret

    def all(self, caller: Caller) -> list[EndpointRow]:
        """Oldest first."""
        query = select(EndpointRow).filter_by(project_id=caller.project_id).order_by("id")
        with self._database() as db:
            return list(db.scalars(query))

    def get(self, caller: Caller, endpoint_id: str) -> EndpointRow:
        with self._database() as db:
            return _endpoint(db, caller, endpoint_id)

    def change(self, caller: Caller, endpoint_id: str, fields: ChangeEndpoint) -> EndpointRow:
        with self._database.begin() as db:
            row = _endpoint(db, caller, endpoint_id)
            if changes := audit.apply(row, fields.model_dump(exclude_unset=True)):
                row.updated_at = int(time.time())
                # Their names only, since a URL may hold a token.
                _record(db, caller, "updated", row, changed=list(changes))
        return row

    def rotate(self, caller: Caller, endpoint_id: str, keep_old: bool) -> tuple[EndpointRow, str]:
        with self._database.begin() as db:
            _record(db, caller, "rotated", row := _endpoint(db, caller, endpoint_id))
            return row, self._renew(row, OVERLAP_S if keep_old else 0)

    def delete(self, caller: Caller, endpoint_id: str) -> None:
        """With its log, and all that it had yet to be sent."""
        with self._database.begin() as db:
            db.delete(row := _endpoint(db, caller, endpoint_id))
            db.execute(delete(OutboxRow).filter_by(kind=KIND, lane=row.id))
            _record(db, caller, "deleted", row)

    def deliveries(
        self, caller: Caller, filters: Mapping[str, str], after: str | None, limit: int
    ) -> list[OutboxRow]:
        """Newest first."""
        order = OutboxRow.created_unix_ms, OutboxRow.id
        query = select(OutboxRow).filter_by(project_id=caller.project_id, kind=KIND, **filters)
        with self._database() as db:
            if after is not None:
                last = _delivery(db, caller, after, "after")
                query = query.where(tuple_(*order) < (last.created_unix_ms, last.id))
            return list(db.scalars(query.order_by(*(one.desc() for one in order)).limit(limit)))

    def delivery(self, caller: Caller, delivery_id: str) -> OutboxRow:
        with self._database() as db:
            return _delivery(db, caller, delivery_id)

    def redeliver(self, caller: Caller, delivery_id: str) -> OutboxRow:
        with self._database.begin() as db:
            requeue(row := _delivery(db, caller, delivery_id))
        return row

    def _renew(self, row: EndpointRow, overlap_s: int) -> str:
        row.updated_at = int(time.time())
        secret = renew_secret(row, self._vault, row.updated_at, overlap_s)
        row.hint = secret[-5:]
        return secret


def _endpoint(db: Session, caller: Caller, endpoint_id: str) -> EndpointRow:
    row = db.get(EndpointRow, endpoint_id)
    if row is None or row.project_id != caller.project_id:
        raise ProtocolError("not_found", f"There is no webhook endpoint '{excerpt(endpoint_id)}'.")
    return row


def _delivery(db: Session, caller: Caller, row_id: str, param: str | None = None) -> OutboxRow:
    row = db.get(OutboxRow, row_id)
    if row is None or (row.project_id, row.kind) != (caller.project_id, KIND):
        raise ProtocolError("not_found", f"There is no delivery '{excerpt(row_id)}'.", param)
    return row


def _record(db: Session, caller: Caller, verb: str, row: EndpointRow, **about: object) -> None:
    audit.record(db, caller.key_id, f"webhook_endpoint.{verb}", row.project_id, row.id, **about)
