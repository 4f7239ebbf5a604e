"""The configurations that an operator has approved."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class BaselineRow(Base):
    __tablename__ = "baselines"

    fingerprint: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    fields: Mapped[dict[str, Any]]
    actor: Mapped[str]
    created_at: Mapped[int]


class SaltRow(Base):
    """A random value that every process must agree on."""

    __tablename__ = "salts"

    purpose: Mapped[str] = mapped_column(primary_key=True)
    salt: Mapped[str]
