"""Kill switches. A change takes no lock, so that nothing can hold one up."""

import time
from typing import Any, cast
from urllib.parse import urlsplit

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.delegation.backend.routes import Routes, RoutesError, host_of
from antiphon.api.fleet import leases
from antiphon.api.fleet.rollout.orders import Feature, Kind
from antiphon.api.fleet.rollout.requests import Flip, engine_named, unknown
from antiphon.api.protocol.base import literals
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.database import Database, upsert
from antiphon.api.store.rollout_tables import SwitchRow


def read(db: Session) -> frozenset[tuple[Kind, str]]:
    rows = db.execute(select(SwitchRow.kind, SwitchRow.name))
    return frozenset((cast(Kind, kind), name) for kind, name in rows)


def listing(database: Database) -> list[dict[str, Any]]:
    with database() as db:
        rows = db.scalars(select(SwitchRow).order_by(SwitchRow.kind, SwitchRow.name))
        return [
            _describe(row.kind, row.name, True)
            | {"reason": row.reason, "actor": row.actor, "created_at": row.created_at}
            for row in rows
        ]


def flip(database: Database, actor: str, asked: Flip) -> dict[str, Any]:
    """To ask twice changes nothing. A misspelt name is refused, as it would stop nothing."""
    kind, name = asked.kind, _spelt(asked.kind, asked.name)
    with database.begin() as db:
        if asked.off:
            about = {"reason": asked.reason, "actor": actor, "created_at": int(time.time())}
            insert = upsert(db, SwitchRow).values(kind=kind, name=name, **about)
            changed = db.scalar(insert.on_conflict_do_nothing().returning(SwitchRow.name))
        else:
            removal = delete(SwitchRow).filter_by(kind=kind, name=name)
            changed = db.scalar(removal.returning(SwitchRow.name))
        if bool(changed) == asked.off and not asked.force:
            _check_known(db, kind, name, asked.off)
        record = _describe(kind, name, asked.off)
        if changed:
            change = "switch.turned_off" if asked.off else "switch.turned_on"
            audit.record(db, actor, change, None, record["id"][:128], reason=asked.reason)
    return record | {"changed": bool(changed)}


def _spelt(kind: Kind, name: str) -> str:
    """The one way in which the processes know it."""
    match kind:
        case "engine":
            engine, at, version = name.partition("@")
            return engine_named(engine, "name") + at + version.strip()
        case "feature":
            feature = name.lower().replace("-", "_").replace(" ", "_")
            if feature not in literals(Feature):
                raise unknown("feature", name, literals(Feature), "name")
            return feature
        case "backend":
            try:
                if urlsplit(url := name if "//" in name else f"//{name}").hostname:
                    return host_of(url)
            except ValueError:
                pass
            message = f"'{excerpt(name.rpartition('@')[2])}' is no backend's URL, or host and port."
            raise ProtocolError("invalid_value", message, "name")
    return name


def _check_known(db: Session, kind: Kind, name: str, off: bool) -> None:
    match kind:
        case "worker":
            known = {one.id for one in leases.live(db, "worker")}
        case "region":
            known = {one.region for one in leases.live(db, "worker")}
        case "engine" if "@" in name:
            known = {
                f"{model}@{one.version}"
                for one in leases.live(db, "worker")
                for model in one.capacity
            }
        case "backend":
            known = _backends()
        case _:
            return
    if not off:
        known |= {other for its_kind, other in read(db) if its_kind == kind}
    if name not in known:
        raise unknown(kind, name, known, "name", " To switch it off anyway, use force." * off)


def _backends() -> set[str]:
    try:
        routes = Routes.from_environment()
    except RoutesError:
        return set()
    return {
        host_of(url) for one in (routes.default, *routes.mapped.values()) for url in one.replicas
    }


def _describe(kind: str, name: str, off: bool) -> dict[str, Any]:
    return {"id": f"{kind}:{name}", "object": "switch", "kind": kind, "name": name, "off": off}
