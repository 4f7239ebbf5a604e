"""The tables of plans, the ledger and Stripe. Money is in micros: millionths of the currency."""

from typing import Any

from sqlalchemy import ForeignKey, Index, Text
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class PlanRow(Base):
    __tablename__ = "plans"

    id: Mapped[str] = mapped_column(primary_key=True)
    currency: Mapped[str]
    monthly_fee_micros: Mapped[int]
    included_minutes: Mapped[int]
    # Both go by a model's name, or a pattern of names.
    voice_prices: Mapped[dict[str, Any]]
    backend_prices: Mapped[dict[str, Any]]
    # Whether projects without a plan are on it.
    default: Mapped[bool]
    # Whether a project may subscribe to it by itself.
    public: Mapped[bool]
    created_at: Mapped[int]
    updated_at: Mapped[int]


class Account(Base):
    """A project that has none is on the default plan, and in good standing."""

    __tablename__ = "billing_accounts"

    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"), primary_key=True)
    plan_id: Mapped[str | None] = mapped_column(ForeignKey("plans.id"))
    # Either one suspends it.
    held_by_operator: Mapped[bool] = mapped_column(default=False)
    held_for_payment: Mapped[bool] = mapped_column(default=False)
    backend_url: Mapped[str | None] = mapped_column(Text)
    sealed_backend_key: Mapped[str | None] = mapped_column(Text)
    customer_id: Mapped[str | None] = mapped_column(unique=True)
    subscription_id: Mapped[str | None]
    subscription_status: Mapped[str | None]
    # Readings of Stripe are numbered as they begin, so that a slow one cannot undo a later one.
    readings_begun: Mapped[int] = mapped_column(default=0)
    reading_applied: Mapped[int] = mapped_column(default=0)


class Counts:
    seconds: Mapped[int]
    # Those of `seconds` that the plan included.
    included_seconds: Mapped[int]
    input_tokens: Mapped[int]
    # Those of `input_tokens` that the backend had cached.
    cached_tokens: Mapped[int]
    output_tokens: Mapped[int]
    amount_micros: Mapped[int]


class LedgerEntry(Counts, Base):
    """It outlives its session, and triggers refuse to change or delete it."""

    __tablename__ = "ledger"

    session_id: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    project_id: Mapped[str]
    key_id: Mapped[str | None]
    # "voice", "backend", "warmup" or "own_backend".
    kind: Mapped[str]
    model: Mapped[str]
    plan_id: Mapped[str | None]
    # The session's seconds in the ledger, this entry's among them.
    session_seconds: Mapped[int]
    report_id: Mapped[str | None]
    created_at: Mapped[int]


class UsageDay(Counts, Base):
    """The ledger's sums, kept in its transactions so that no reader has to scan it."""

    __tablename__ = "usage_days"

    project_id: Mapped[str] = mapped_column(primary_key=True)
    day_start: Mapped[int] = mapped_column(primary_key=True)
    # Empty for the local credential.
    key_id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(primary_key=True)


class UsageMonth(Base):
    """Likewise for each project. Whoever writes to a project's ledger first locks this row."""

    __tablename__ = "usage_months"

    project_id: Mapped[str] = mapped_column(primary_key=True)
    month_start: Mapped[int] = mapped_column(primary_key=True)
    seconds: Mapped[int]
    included_seconds: Mapped[int]
    amount_micros: Mapped[int]
    # What is owed beyond whole micros, in `pricing.PARTS` of one.
    carry_parts: Mapped[int]


class MeterReport(Base):
    """One meter event for Stripe. It gathers charges until it is first sent."""

    __tablename__ = "meter_reports"
    __table_args__ = (Index(None, "customer_id", "meter", "timestamp"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str]
    customer_id: Mapped[str]
    meter: Mapped[str]
    amount_micros: Mapped[int]
    timestamp: Mapped[int]
    first_sent_at: Mapped[int | None]
    # When Stripe took it, or when sending it again was no longer safe.
    settled_at: Mapped[int | None]


class StripeEvent(Base):
    """An event that has been acted on."""

    __tablename__ = "stripe_events"

    id: Mapped[str] = mapped_column(primary_key=True)
    type: Mapped[str]
    # Stripe's words, if it says that meter events were rejected.
    complaint: Mapped[str | None] = mapped_column(Text)
    received_at: Mapped[int] = mapped_column(index=True)
