"""Known-good configurations, and how the running processes differ from them.

A role may have several, as when CPU and GPU workers differ on purpose. A process that has none of
them has drifted, and is compared with the one that it is most like.
"""

import logging
import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.configuration import fingerprint
from antiphon.api.configuration.kinds import nearest
from antiphon.api.configuration.reports import Report, id_of, running
from antiphon.api.fleet.leases import Lease
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.configuration_tables import BaselineRow, SaltRow
from antiphon.api.store.database import Database, StoreError, first_line, upsert

log = logging.getLogger(__name__)

type Record = dict[str, Any]


def configured(database: Database, lease: Lease, options: Mapping[str, str]) -> Lease:
    """The lease of a process that is starting, with its configuration. Drift is audited."""
    try:
        with database.begin() as db:
            salt = _salt(db)
        fields = fingerprint.take(lease.role, options, salt)
        with database.begin() as db:
            _note_drift(db, Report(id_of(lease), lease.role, fields))
    except SQLAlchemyError as error:
        raise StoreError(f"Cannot check the configuration: {first_line(error)}") from None
    return lease._replace(configuration=fields)


def processes(database: Database) -> list[Record]:
    with database() as db:
        approved = _approved(db)
        return [_judge(report, approved) for report in running(db)]


def process(database: Database, process_id: str) -> Record:
    with database() as db:
        report = _find(db, process_id, None)
        return _judge(report, _approved(db)) | {"fields": fingerprint.shown(report.fields)}


def listing(database: Database) -> list[Record]:
    with database() as db:
        reports = running(db)
        return [_describe(row, reports) for row in _approved(db)]


def approve(
    database: Database, actor: str, process_id: str, replace: bool, reason: str | None
) -> Record:
    """Makes a running process's configuration known-good: with `replace`, its role's only one."""
    with database.begin() as db:
        report = _find(db, process_id, "process")
        changes = _judge(report, _approved(db))["differences"]
        new = upsert(db, BaselineRow).values(
            fingerprint=report.fingerprint,
            role=report.role,
            fields=report.fields,
            actor=actor,
            created_at=int(time.time()),
        )
        if db.scalar(new.on_conflict_do_nothing().returning(BaselineRow.fingerprint)):
            about = {"role": report.role, "process": report.id, "changes": changes}
            audit.record(
                db, actor, "baseline.approved", None, report.fingerprint, **about, reason=reason
            )
        for row in _approved(db) if replace else ():
            if row.role == report.role and row.fingerprint != report.fingerprint:
                _remove(db, actor, row.fingerprint, reason)
        return _describe(db.get_one(BaselineRow, report.fingerprint), running(db))


def revoke(database: Database, actor: str, given: str, reason: str | None) -> Record:
    with database.begin() as db:
        if not _remove(db, actor, given, reason):
            message = f"No approved configuration has the fingerprint '{excerpt(given)}'."
            raise ProtocolError("not_found", message)
    return {"id": given, "object": "baseline", "deleted": True}


def _salt(db: Session) -> bytes:
    made = upsert(db, SaltRow).values(purpose="fingerprints", salt=secrets.token_hex(16))
    db.execute(made.on_conflict_do_nothing())
    return db.get_one(SaltRow, "fingerprints").salt.encode()


def _note_drift(db: Session, report: Report) -> None:
    record = _judge(report, _approved(db))
    if changes := record["differences"]:
        about = {name: record[name] for name in ("role", "fingerprint", "baseline", "differences")}
        audit.record(db, audit.SERVER, "configuration.drifted", None, report.id, **about)
        names = ", ".join(change["field"] for change in changes)
        log.warning("%s differs from the approved configuration in %s.", report.id, names)


def _approved(db: Session) -> Sequence[BaselineRow]:
    order = BaselineRow.created_at.desc(), BaselineRow.fingerprint
    return db.scalars(select(BaselineRow).order_by(*order)).all()


def _remove(db: Session, actor: str, given: str, reason: str | None) -> bool:
    role = db.scalar(delete(BaselineRow).filter_by(fingerprint=given).returning(BaselineRow.role))
    if role:
        audit.record(db, actor, "baseline.revoked", None, given, role=role, reason=reason)
    return bool(role)


def _find(db: Session, process_id: str, param: str | None) -> Report:
    reports = {report.id: report for report in running(db)}
    alike = [name for name in reports if name.partition("@")[0] == process_id]
    if len(alike) == 1:
        return reports[alike[0]]
    if process_id not in reports:
        near = nearest(process_id[:128], alike or reports, 0 if alike else 0.6)
        message = f"No running process has the ID '{excerpt(process_id)}'."
        raise ProtocolError(
            "not_found", message + (f" Did you mean '{near}'?" if near else ""), param
        )
    return reports[process_id]


def _judge(report: Report, approved: Sequence[BaselineRow]) -> Record:
    compared = {
        row.fingerprint: fingerprint.differences(row.fields, report.fields)
        for row in approved
        if row.role == report.role
    }
    baseline = min(compared, key=lambda one: len(compared[one]), default=None)
    differences = compared[baseline] if baseline else []
    return {
        "id": report.id,
        "object": "configuration",
        "role": report.role,
        "fingerprint": report.fingerprint,
        "status": "drifted" if differences else "approved" if baseline else "unchecked",
        "baseline": baseline,
        "differences": differences,
    }


def _describe(row: BaselineRow, reports: Sequence[Report]) -> Record:
    return {
        "id": row.fingerprint,
        "object": "baseline",
        "role": row.role,
        "actor": row.actor,
        "created_at": row.created_at,
        "processes": sum(report.fingerprint == row.fingerprint for report in reports),
        "fields": fingerprint.shown(row.fields),
    }
