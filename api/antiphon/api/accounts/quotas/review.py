"""Decides which running calls are to be warned or ended, from what the database says now."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from antiphon.api.accounts.billing.ledger import CHECKPOINT_S
from antiphon.api.accounts.quotas import slots, subjects
from antiphon.api.accounts.quotas.subjects import Gauge, Subject
from antiphon.api.conversation.journal import Caller
from antiphon.api.fleet.control import Verdict
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.protocol.limits import WARNING_S
from antiphon.api.store.account_tables import Slot
from antiphon.api.store.database import Database
from antiphon.api.store.tables import ApiKey, Project, SessionRow


def review(
    database: Database, callers: Collection[Caller], now_s: float
) -> tuple[list[Verdict], list[Gauge]]:
    """Also returns the monthly quotas that it has read."""
    with database() as db:
        reviewer = _Reviewer(db, callers, now_s)
        return list(filter(None, map(reviewer.verdict, callers))), list(reviewer.gauges())


class _Reviewer:
    def __init__(self, db: Session, callers: Collection[Caller], now_s: float) -> None:
        self._db, self._now_s = db, now_s
        project_ids, key_ids = {c.project_id for c in callers}, {c.key_id for c in callers}
        found = db.scalars(select(Project).where(Project.id.in_(project_ids)))
        self._projects = {project.id: project for project in found}
        self._keys = {
            key.id: key for key in db.scalars(select(ApiKey).where(ApiKey.id.in_(key_ids)))
        }
        self._check_standing = cache(lambda project_id: subjects.check_standing(db, project_id))
        self._read: dict[tuple[str, str | None], tuple[list[Gauge], int]] = {}

    def gauges(self) -> Iterable[Gauge]:
        return (gauge for gauges, _ in self._read.values() for gauge in gauges)

    def verdict(self, caller: Caller) -> Verdict | None:
        project, key = self._projects.get(caller.project_id), self._keys.get(caller.key_id or "")
        if project is None or (caller.key_id and key is None):
            # The database was replaced in mid-call.
            return None
        try:
            subjects.check_key(key, self._now_s)
        except ProtocolError as error:
            return Verdict.of(caller, None, error)
        try:
            self._check_standing(caller.project_id)
        except ProtocolError as error:
            return Verdict.of(caller, ("suspension_warning", f"{error} This call will end."), error)
        verdict = None
        if key and key.expires_at and (left_s := key.expires_at - self._now_s) <= WARNING_S:
            message = f"The API key expires in about {left_s:.0f} s, and this call with it."
            verdict = Verdict(caller, ("api_key_expiring", message))
        for subject in subjects.subjects_of(project, key):
            gauges, calls = self._measure(subject)
            for gauge in gauges:
                warning = (
                    "quota_warning",
                    f"This call is about to end: the {gauge.name} will be used up.",
                )
                if gauge.used >= gauge.most:
                    return Verdict.of(caller, warning, gauge.error(self._now_s))
                if gauge.used + gauge.per_second * calls * WARNING_S >= gauge.most:
                    verdict = Verdict(caller, warning)
        return verdict

    def _measure(self, subject: Subject) -> tuple[list[Gauge], int]:
        """Its gauges, and how many calls on all gateways are drawing on them."""
        if (which := (subject.project_id, subject.key_id)) not in self._read:
            gauges, calls = subjects.gauges(self._db, subject, self._now_s), 0
            if gauges:
                # The ledger is a few seconds behind each call.
                running = select(func.count(), func.sum(SessionRow.usage_s % CHECKPOINT_S))
                running = running.join_from(Slot, SessionRow, SessionRow.id == Slot.session_id)
                held = slots.is_held(int(self._now_s * 1000)), SessionRow.closed_at.is_(None)
                calls, ahead_s = self._db.execute(running.where(subject.owns_slot, *held)).one()
                if gauges[0].quota == "monthly_minutes":
                    gauges[0] = replace(gauges[0], used=gauges[0].used + int(ahead_s or 0))
            self._read[which] = gauges, max(1, calls)
        return self._read[which]
