"""Compares what the ledger charged with what Stripe counted, by customer, meter and day."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Select, case, func, select
from stripe import StripeClient

from antiphon.api.accounts import audit
from antiphon.api.accounts.billing import reports
from antiphon.api.accounts.billing.payments import catalog
from antiphon.api.accounts.billing.payments.subscriptions import Subscriptions
from antiphon.api.accounts.billing.periods import DAY_S, date_of, day_start
from antiphon.api.accounts.billing.standing import LIVE, lock_account
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import Account, MeterReport, StripeEvent
from antiphon.api.store.database import Database

# Stripe counts an event some time after it has taken it.
SETTLING_S = 60 * 60

type Verdict = Literal["agrees", "settling", "missing", "resent", "excess"]


@dataclass(frozen=True)
class Line:
    project_id: str
    meter: str
    day: str
    ledger_micros: int
    stripe_micros: int
    verdict: Verdict


@dataclass(frozen=True)
class Findings:
    lines: list[Line]
    complaints: list[str]
    # The projects that have more than one subscription.
    doubled: list[str]


class Reconciler:
    def __init__(self, database: Database, client: StripeClient, days: int, now_s: int) -> None:
        self._database, self._client, self._now_s = database, client, now_s
        self._end = day_start(now_s) + DAY_S
        self._start = self._end - days * DAY_S

    def run(self, fix: bool) -> Findings:
        """Also takes each project's standing from Stripe, in case an event was missed."""
        meters = catalog.find_meters(self._client, "active")
        if len(meters) < len(reports.METERS):
            message = "The Stripe account lacks a meter. Run: antiphon billing setup"
            raise ProtocolError("billing_conflict", message)
        # What a retired meter counted has been billed, and must not be sent again.
        meters += catalog.find_meters(self._client, "inactive")
        recent = select(StripeEvent.complaint).where(StripeEvent.received_at >= self._start)
        with self._database() as db:
            accounts = db.scalars(select(Account).order_by(Account.project_id)).all()
            complaints = db.scalars(recent.where(StripeEvent.complaint.is_not(None)).distinct())
            findings = Findings([], [one for one in complaints if one], [])
        for project_id, customer_id in ((one.project_id, one.customer_id) for one in accounts):
            if customer_id is None:
                continue
            if len(Subscriptions(self._database, self._client).refresh(customer_id)) > 1:
                findings.doubled.append(project_id)
            for name in sorted(reports.METERS.values()):
                ids = [meter.id for meter in meters if meter.event_name == name]
                findings.lines.extend(self._compare(project_id, customer_id, name, ids, fix))
        return findings

    def _compare(
        self, project_id: str, customer_id: str, meter: str, meter_ids: list[str], fix: bool
    ) -> Iterator[Line]:
        # Ours first: a report that is sent between the two readings then shows as settling.
        with self._database() as db:
            ours = {
                day: (int(sum_), at) for day, sum_, at in db.execute(self._sums(customer_id, meter))
            }
        theirs = self._counted(customer_id, meter_ids)
        for day in sorted(ours.keys() | {day for day, micros in theirs.items() if micros}):
            (charged, last_sent_at), counted = ours.get(day, (0, 0)), theirs.get(day, 0)
            verdict: Verdict = "missing" if charged > counted else "excess"
            if charged == counted:
                verdict = "agrees"
            elif charged > counted and last_sent_at > self._now_s - SETTLING_S:
                verdict = "settling"
            elif charged > counted and fix:
                verdict = self._resend(project_id, meter, day, charged, counted)
            yield Line(project_id, meter, str(date_of(day)), charged, counted, verdict)

    def _counted(self, customer_id: str, meter_ids: list[str]) -> Counter[int]:
        """Stripe's sum for each day."""
        days: Counter[int] = Counter()
        for meter_id in meter_ids:
            summaries = self._client.v1.billing.meters.event_summaries.list(
                meter_id,
                {
                    "customer": customer_id,
                    "start_time": self._start,
                    "end_time": self._end,
                    "value_grouping_window": "day",
                    "limit": 100,
                },
            )
            for one in summaries.auto_paging_iter():
                days[one.start_time] += int(one.aggregated_value)
        return days

    def _sums(self, customer_id: str, meter: str) -> Select[int, int, int]:
        """For each day, its reports' sum and when the last of them was settled."""
        day = (MeterReport.timestamp - MeterReport.timestamp % DAY_S).label("day")
        settled_at = case(
            (MeterReport.settled_at.is_(None), self._now_s), else_=MeterReport.settled_at
        )
        return (
            select(day, func.sum(MeterReport.amount_micros), func.max(settled_at))
            .filter_by(customer_id=customer_id, meter=meter)
            .where(MeterReport.timestamp.between(self._start, self._end - 1))
            .group_by("day")
        )

    def _resend(self, project_id: str, meter: str, day: int, charged: int, counted: int) -> Verdict:
        """Moves what is missing to today, since its own day's invoice may be closed."""
        with self._database.begin() as db:
            account = lock_account(db, project_id)
            assert account.customer_id
            sums = {
                one: sum_ for one, sum_, _ in db.execute(self._sums(account.customer_id, meter))
            }
            if sums[day] != charged:
                # Another run has just done it.
                return "settling"
            if account.subscription_status not in LIVE:
                return "missing"
            report_id = reports.begin(db, account, meter, charged - counted, self._now_s)
            db.add(
                MeterReport(
                    id=f"{report_id}_moved",
                    project_id=project_id,
                    customer_id=account.customer_id,
                    meter=meter,
                    amount_micros=counted - charged,
                    timestamp=day,
                    first_sent_at=day,
                    settled_at=day,
                )
            )
            about = {"meter": meter, "day": str(date_of(day)), "amount_micros": charged - counted}
            audit.record(db, audit.CLI, "billing.resent", project_id, report_id, **about)
        return "resent"
