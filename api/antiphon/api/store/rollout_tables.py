"""The tables of kill switches, pinned versions, ramps and shadow runs."""

from typing import Any

from sqlalchemy import Double, Text
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class SwitchRow(Base):
    """Something that is switched off."""

    __tablename__ = "switches"

    kind: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[str | None] = mapped_column(Text)
    actor: Mapped[str]
    created_at: Mapped[int]


class PinRow(Base):
    """The version that serves an engine's callers."""

    __tablename__ = "pins"

    engine: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str]
    # The candidate of a ramp that was rolled back.
    withdrawn: Mapped[str | None]


class Trial(Base):
    """Gives a share of an engine's sessions to a candidate `version`."""

    __abstract__ = True

    # IDs sort by age.
    id: Mapped[str] = mapped_column(primary_key=True)
    engine: Mapped[str]
    # The engine again, until it ends, so that each engine has one at a time.
    live_engine: Mapped[str | None] = mapped_column(unique=True)
    version: Mapped[str]
    percent: Mapped[float] = mapped_column(Double)
    state: Mapped[dict[str, Any]]
    created_at: Mapped[int]
    ended_at: Mapped[int | None]


class RolloutRow(Trial):
    __tablename__ = "rollouts"

    baseline: Mapped[str]


class ShadowRow(Trial):
    __tablename__ = "shadow_runs"

    candidate_engine: Mapped[str]
