"""Workers' and gateways' leases. Only the database's clock says when one has run out."""

import hmac
import random
import time
from collections.abc import Collection, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, cast, func, literal, null, or_, select, update
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.store.database import Database, upsert
from antiphon.api.store.fleet_tables import LeaseRow
from antiphon.inference.link.messages import Duty

LEASE_S, RENEW_S = 5, 1.0
MOST_BACKOFF_S = 4

type Role = Literal["worker", "gateway"]


class Lease(NamedTuple):
    id: str
    role: Role
    region: str
    version: str
    address: str
    secret_tag: str
    duty: Duty
    capacity: dict[str, int]
    sessions: dict[str, int]
    private_to: str = ""
    configuration: dict[str, Any] | None = None

    def free(self, model: str) -> int:
        return max(0, self.capacity.get(model, 0) - self.sessions.get(model, 0))


def tag_of(secret: str) -> str:
    return hmac.digest(secret.encode(), b"lease", "sha256").hex()[:16]


def now_ms(db: Session) -> ColumnElement[int]:
    if db.get_bind().dialect.name == "sqlite":
        return literal(int(1000 * time.time()), BigInteger)
    return cast(func.extract("epoch", func.statement_timestamp()) * 1000, BigInteger)


def pause_s(failures: int, draw: random.Random | None = None) -> float:
    """Until the next renewal. After an outage, the fleet comes back spread over seconds."""
    most_s = min(RENEW_S * 2 ** min(failures, 8), MOST_BACKOFF_S)
    return most_s * (draw or random).uniform(0.5, 1)


def renew(database: Database, held: Sequence[Lease]) -> bool:
    """False if a process at another address holds one of the IDs."""
    with database.begin() as db:
        now = now_ms(db)
        rows = [one._asdict() | {"expires_unix_ms": now + 1000 * LEASE_S} for one in held]
        new = upsert(db, LeaseRow).values(rows)
        put = new.on_conflict_do_update(
            index_elements=["id", "private_to"],
            set_={name: new.excluded[name] for name in rows[0]},
            where=or_(LeaseRow.address == new.excluded.address, LeaseRow.expires_unix_ms <= now),
        )
        return len(db.scalars(put.returning(LeaseRow.id)).all()) == len(held)


def give_up(database: Database, held: Sequence[Lease]) -> None:
    """The rows stay, so that whatever a gateway has left open is still found."""
    with database.begin() as db:
        for one in held:
            own = update(LeaseRow).filter_by(id=one.id, private_to=one.private_to)
            db.execute(own.filter_by(address=one.address).values(expires_unix_ms=now_ms(db)))


def live(
    db: Session, role: Role, *conditions: ColumnElement[bool], configured: bool = False
) -> list[Lease]:
    """In order of ID. Each has its `configuration` only if that is asked for."""
    columns = [getattr(LeaseRow, name) for name in Lease._fields[:-1]]
    query = select(*columns, LeaseRow.configuration if configured else null())
    query = query.where(LeaseRow.role == role, LeaseRow.expires_unix_ms > now_ms(db), *conditions)
    return sorted(map(Lease._make, db.execute(query)), key=lambda one: (one.id, one.private_to))


def usable_workers(db: Session) -> list[Lease]:
    """Those that have their models loaded, and a link secret that the gateways hold."""
    tags = {gateway.secret_tag for gateway in live(db, "gateway")}
    workers = (one for one in live(db, "worker") if one.capacity)
    return [one for one in workers if not tags or one.secret_tag in tags]


def shared_workers(database: Database, regions: Collection[str]) -> list[Lease]:
    with database() as db:
        return live(db, "worker", LeaseRow.private_to == "", LeaseRow.region.in_(regions))


def find(database: Database, role: Role, member_id: str) -> Lease | None:
    with database() as db:
        found = live(db, role, LeaseRow.id == member_id, LeaseRow.private_to == "")
    return found[0] if found else None


def note_drain(database: Database, actor: str, worker_id: str, on: bool) -> None:
    with database.begin() as db:
        audit.record(db, actor, "worker.drained" if on else "worker.undrained", None, worker_id)


def describe(database: Database, role: Role) -> list[dict[str, Any]]:
    with database() as db:
        found = live(db, role)
        usable = {(one.id, one.private_to) for one in usable_workers(db)}
    return [
        {
            "id": one.id,
            "object": role,
            "region": one.region,
            "version": one.version,
            "address": one.address or None,
            "ready": role == "gateway" or (one.id, one.private_to) in usable,
            "duty": one.duty,
            "sessions": one.sessions,
        }
        | (
            {"capacity": one.capacity, "gateway": one.private_to or None}
            if role == "worker"
            else {}
        )
        for one in found
    ]
