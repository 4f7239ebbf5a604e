"""A call counts against two subjects, each with its own quotas: its project and its key."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from sqlalchemy import ColumnElement, and_, or_, select
from sqlalchemy.orm import Session

from antiphon.api.accounts import keys, scopes
from antiphon.api.accounts.billing import ledger
from antiphon.api.accounts.billing.periods import month_start
from antiphon.api.accounts.billing.standing import is_suspended
from antiphon.api.protocol.errors import ProtocolError, QuotaError
from antiphon.api.store.account_tables import Slot
from antiphon.api.store.tables import ApiKey, Project

_LONGEST_MONTH_S = 31 * 24 * 60 * 60


@dataclass(frozen=True)
class Subject:
    """The project itself, unless it has a key, which counts with the rest of its family."""

    project_id: str
    limits: Mapping[str, int]
    key_id: str | None = None
    family_id: str | None = None

    @classmethod
    def of(cls, owner: Project | ApiKey) -> Self:
        if isinstance(owner, Project):
            return cls(owner.id, owner.limits)
        return cls(owner.project_id, owner.limits, owner.id, keys.family(owner))

    @property
    def name(self) -> str:
        return "API key" if self.family_id else "project"

    @property
    def owns_slot(self) -> ColumnElement[bool]:
        ours = Slot.project_id == self.project_id
        return and_(ours, Slot.family_id == self.family_id) if self.family_id else ours


@dataclass(frozen=True)
class Gauge:
    """A monthly quota. `used` and `most` are in seconds or in micros."""

    subject: Subject
    quota: Literal["monthly_minutes", "monthly_spend_micros"]
    used: int
    most: int
    # What a second of a call has added to it, on average.
    per_second: float

    @property
    def name(self) -> str:
        what = "minutes" if self.quota == "monthly_minutes" else "spending limit"
        return f"{self.subject.name}'s monthly {what}"

    def error(self, now_s: float) -> QuotaError:
        wait_s = math.ceil(month_start(month_start(now_s) + _LONGEST_MONTH_S) - now_s)
        if self.quota == "monthly_minutes":
            return QuotaError("insufficient_quota", f"The {self.name} are used up.", wait_s)
        return QuotaError("billing_hard_limit_reached", f"The {self.name} is reached.", wait_s)


def check_key(key: ApiKey | None, now_s: float) -> None:
    """Raises unless the key may have calls. The local credential has none, and always may."""
    if key:
        keys.check(key, now_s)
        scopes.check(key.scopes, "calls")


def check_standing(db: Session, project_id: str) -> None:
    if is_suspended(db, project_id):
        raise ProtocolError("account_deactivated", "The project is suspended.")


def subjects_of(project: Project, key: ApiKey | None) -> list[Subject]:
    return [Subject.of(owner) for owner in (project, key) if owner]


def month_to_date(db: Session, subject: Subject, now_s: float) -> ledger.Totals:
    if (family_id := subject.family_id) is None:
        return ledger.month_to_date(db, subject.project_id, None, now_s)
    # A key that ended before this month has nothing in it.
    recent = or_(ApiKey.expires_at.is_(None), ApiKey.expires_at >= month_start(now_s))
    family = select(ApiKey.id).filter_by(project_id=subject.project_id)
    family = family.where(or_(ApiKey.id == family_id, ApiKey.family_id == family_id), recent)
    each = [ledger.month_to_date(db, subject.project_id, one, now_s) for one in db.scalars(family)]
    return ledger.Totals(sum(one.seconds for one in each), sum(one.spend_micros for one in each))


def gauges(db: Session, subject: Subject, now_s: float) -> list[Gauge]:
    minutes, micros = map(subject.limits.get, ("monthly_minutes", "monthly_spend_micros"))
    if minutes is None and micros is None:
        return []
    totals, found = month_to_date(db, subject, now_s), []
    if minutes is not None:
        found.append(Gauge(subject, "monthly_minutes", totals.seconds, 60 * minutes, 1))
    if micros is not None:
        price = totals.spend_micros / max(1, totals.seconds)
        found.append(Gauge(subject, "monthly_spend_micros", totals.spend_micros, micros, price))
    return found
