"""Plans: a monthly fee, included minutes, and prices by model."""

import re
import time
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from antiphon.api.accounts import audit
from antiphon.api.accounts.billing.currencies import micros_per_minor_unit
from antiphon.api.protocol.base import Strict, refuse
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.api.store.billing_tables import Account, PlanRow, UsageMonth
from antiphon.api.store.database import Database

DEFAULT_CURRENCY = "usd"
MAX_PRICED_MODELS = 200


def _check_currency(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{3}", code):
        refuse("invalid_value", "must be a currency's three-letter code, such as usd")
    return code.lower()


type Micros = Annotated[int, Field(ge=0, le=10**12)]
type Model = Annotated[str, Field(min_length=1, max_length=128)]


class VoicePrice(Strict):
    micros_per_minute: Micros


class BackendPrice(Strict):
    input_micros_per_million: Micros
    cached_micros_per_million: Micros | None = None
    output_micros_per_million: Micros

    @model_validator(mode="after")
    def _fill(self) -> Self:
        if self.cached_micros_per_million is None:
            self.cached_micros_per_million = self.input_micros_per_million
        return self


class ChangePlan(Strict):
    currency: Annotated[str, AfterValidator(_check_currency)] | None = None
    monthly_fee_micros: Micros | None = None
    included_minutes: int | None = Field(default=None, ge=0, le=10**9)
    voice_prices: dict[Model, VoicePrice] | None = Field(default=None, max_length=MAX_PRICED_MODELS)
    backend_prices: dict[Model, BackendPrice] | None = Field(
        default=None, max_length=MAX_PRICED_MODELS
    )
    default: bool | None = None
    public: bool | None = None


def save(database: Database, actor: str, plan_id: str, fields: ChangePlan) -> PlanRow:
    """Makes the plan, or changes the fields that are given. New prices apply from now on."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", plan_id):
        message = "A plan's ID must be 1 to 64 letters, digits, underscores or hyphens."
        raise ProtocolError("invalid_value", message, "id")
    now_s = int(time.time())
    with database.begin() as db:
        used = currency(db)
        if fields.currency not in (None, used) and _binds_currency(db, plan_id):
            message = f"'currency' must be {used}, as the other plans or the ledger are in it."
            raise ProtocolError("invalid_value", message, "currency")
        if fields.default:
            db.execute(update(PlanRow).where(PlanRow.id != plan_id).values(default=False))
        found = db.get(PlanRow, plan_id)
        plan = found or _blank(plan_id, used, now_s)
        changes = audit.apply(plan, fields.model_dump(exclude_none=True))
        if plan.monthly_fee_micros % (unit := micros_per_minor_unit(plan.currency)):
            message = f"'monthly_fee_micros' must be a multiple of {unit}, the smallest coin."
            raise ProtocolError("invalid_value", message, "monthly_fee_micros")
        if changes or not found:
            plan.updated_at = now_s
            db.add(plan)
            kind = "plan.updated" if found else "plan.created"
            audit.record(db, actor, kind, None, plan_id, changes=changes)
        return plan


def delete(database: Database, actor: str, plan_id: str) -> None:
    with database.begin() as db:
        plan = get(db, plan_id)
        if project_id := db.scalar(select(Account.project_id).filter_by(plan_id=plan_id).limit(1)):
            message = f"The project {project_id} is on this plan. Move it to another first."
            raise ProtocolError("billing_conflict", message)
        db.delete(plan)
        audit.record(db, actor, "plan.deleted", None, plan_id)


def get(db: Session, plan_id: str, *, only_public: bool = False) -> PlanRow:
    if (plan := db.get(PlanRow, plan_id)) and (plan.public or not only_public):
        return plan
    raise ProtocolError("not_found", f"There is no plan '{excerpt(plan_id)}'.", "plan")


def find(database: Database, plan_id: str, only_public: bool = False) -> PlanRow:
    with database() as db:
        return get(db, plan_id, only_public=only_public)


def listed(database: Database) -> list[PlanRow]:
    with database() as db:
        return sorted(db.scalars(select(PlanRow)), key=lambda plan: plan.id)


def currency(db: Session) -> str:
    return db.scalar(select(PlanRow.currency).limit(1)) or DEFAULT_CURRENCY


def describe(plan: PlanRow) -> dict[str, Any]:
    fields = *ChangePlan.model_fields, "created_at", "updated_at"
    return {"id": plan.id, "object": "plan"} | {name: getattr(plan, name) for name in fields}


def _binds_currency(db: Session, plan_id: str) -> bool:
    others = select(PlanRow).where(PlanRow.id != plan_id).exists()
    charged = select(UsageMonth).where(UsageMonth.amount_micros > 0).exists()
    own = select(PlanRow).exists()
    return bool(db.scalar(select(others | (charged & own))))


def _blank(plan_id: str, currency: str, now_s: int) -> PlanRow:
    return PlanRow(
        id=plan_id,
        currency=currency,
        monthly_fee_micros=0,
        included_minutes=0,
        voice_prices={},
        backend_prices={},
        default=False,
        public=False,
        created_at=now_s,
    )
