"""The configurations that running processes keep in their leases."""

from dataclasses import dataclass
from functools import cached_property

from sqlalchemy.orm import Session

from antiphon.api.configuration.fingerprint import Fields, fingerprint
from antiphon.api.fleet import leases


@dataclass(frozen=True)
class Report:
    id: str
    role: leases.Role
    fields: Fields

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.role, self.fields)


def id_of(lease: leases.Lease) -> str:
    """Each `antiphon serve` on a database has a worker-0 of its own."""
    return f"{lease.id}@{lease.private_to}" if lease.private_to else lease.id


def running(db: Session) -> list[Report]:
    """In order of ID."""
    held = leases.live(db, "gateway", configured=True) + leases.live(db, "worker", configured=True)
    found = (Report(id_of(one), one.role, one.configuration) for one in held if one.configuration)
    return sorted(found, key=lambda report: report.id)
