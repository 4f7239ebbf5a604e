"""Plans, the ledger and Stripe.

Sessions from before it enter the ledger on the day that they began, and cost nothing.
"""

from collections import Counter
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

_TEXT, _INT = sa.String(128), sa.BigInteger
_COUNTS = "seconds, included_seconds, input_tokens, cached_tokens, output_tokens, amount_micros"


def _keys(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True) for name in names.split(", ")]


def _required(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split(", ")]


def _optional(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names.split(", ")]


def upgrade() -> None:
    op.create_table(
        "plans",
        *_keys(_TEXT, "id"),
        *_required(_TEXT, "currency"),
        *_required(_INT, "monthly_fee_micros, included_minutes, created_at, updated_at"),
        *_required(sa.JSON, "voice_prices, backend_prices"),
        *_required(sa.Boolean, "default, public"),
    )
    op.create_table(
        "billing_accounts",
        sa.Column("project_id", _TEXT, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("plan_id", _TEXT, sa.ForeignKey("plans.id")),
        *_required(sa.Boolean, "held_by_operator, held_for_payment"),
        *_optional(sa.Text, "backend_url, sealed_backend_key"),
        sa.Column("customer_id", _TEXT, unique=True),
        *_optional(_TEXT, "subscription_id, subscription_status"),
        *_required(_INT, "readings_begun, reading_applied"),
    )
    op.create_table(
        "ledger",
        *_keys(_TEXT, "session_id"),
        *_keys(_INT, "number"),
        *_required(_TEXT, "project_id, kind, model"),
        *_optional(_TEXT, "key_id, plan_id, report_id"),
        *_required(_INT, f"session_seconds, created_at, {_COUNTS}"),
    )
    op.create_table(
        "usage_days",
        *_keys(_TEXT, "project_id"),
        *_keys(_INT, "day_start"),
        *_keys(_TEXT, "key_id, kind, model"),
        *_required(_INT, _COUNTS),
    )
    months = op.create_table(
        "usage_months",
        *_keys(_TEXT, "project_id"),
        *_keys(_INT, "month_start"),
        *_required(_INT, "seconds, included_seconds, amount_micros, carry_parts"),
    )
    op.create_table(
        "meter_reports",
        *_keys(_TEXT, "id"),
        *_required(_TEXT, "project_id, customer_id, meter"),
        *_required(_INT, "amount_micros, timestamp"),
        *_optional(_INT, "first_sent_at, settled_at"),
    )
    op.create_index(
        "ix_meter_reports_customer_id", "meter_reports", ["customer_id", "meter", "timestamp"]
    )
    op.create_table(
        "stripe_events",
        *_keys(_TEXT, "id"),
        *_required(_TEXT, "type"),
        *_optional(sa.Text, "complaint"),
        *_required(_INT, "received_at"),
    )
    op.create_index("ix_stripe_events_received_at", "stripe_events", ["received_at"])
    _enter_past_sessions(months)
    _make_append_only()


def _enter_past_sessions(months: sa.Table) -> None:
    op.execute(
        "INSERT INTO ledger (session_id, number, project_id, key_id, kind, model,"
        f" session_seconds, created_at, {_COUNTS})"
        " SELECT id, 1, project_id, key_id, 'voice', engine, usage_s, created_at,"
        " usage_s, 0, 0, 0, 0, 0 FROM sessions WHERE usage_s > 0"
    )
    op.execute(
        f"INSERT INTO usage_days (project_id, day_start, key_id, kind, model, {_COUNTS})"
        " SELECT project_id, created_at / 86400 * 86400, coalesce(key_id, ''), kind, model,"
        " sum(seconds), 0, 0, 0, 0, 0 FROM ledger GROUP BY 1, 2, 3, 4, 5"
    )
    sums: Counter[tuple[str, int]] = Counter()
    days = sa.text("SELECT project_id, day_start, seconds FROM usage_days")
    for project_id, day_start, seconds in op.get_bind().execute(days):
        first = datetime.fromtimestamp(day_start, UTC).replace(day=1)
        sums[project_id, int(first.timestamp())] += seconds
    free = {"included_seconds": 0, "amount_micros": 0, "carry_parts": 0}
    op.bulk_insert(
        months,
        [
            {"project_id": project_id, "month_start": start, "seconds": seconds} | free
            for (project_id, start), seconds in sums.items()
        ],
    )


def _make_append_only() -> None:
    if op.get_bind().dialect.name == "sqlite":
        for verb in "update", "delete":
            op.execute(
                f"CREATE TRIGGER ledger_no_{verb} BEFORE {verb} ON ledger"
                " BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
            )
    else:
        op.execute(
            "CREATE OR REPLACE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN RAISE 'the ledger is append-only'; END $$"
        )
        op.execute(
            "CREATE TRIGGER ledger_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger"
            " EXECUTE FUNCTION ledger_refuse()"
        )


def downgrade() -> None:
    for table in "stripe_events", "meter_reports", "usage_months", "usage_days", "ledger":
        op.drop_table(table)
    op.drop_table("billing_accounts")
    op.drop_table("plans")
    if op.get_bind().dialect.name == "postgresql":
        op.execute("DROP FUNCTION ledger_refuse")
