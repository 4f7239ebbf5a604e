"""Who is in the fleet."""

from typing import Any

from sqlalchemy import JSON, Text
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class LeaseRow(Base):
    """It has no index that a renewal changes, so PostgreSQL can rewrite it within its page."""

    __tablename__ = "leases"

    id: Mapped[str] = mapped_column(primary_key=True)
    # The gateway whose own worker it is, under `antiphon serve`. Otherwise empty.
    private_to: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    region: Mapped[str]
    version: Mapped[str]
    # Empty if no other machine can reach it.
    address: Mapped[str] = mapped_column(Text)
    # Equal for processes that hold the same link secret.
    secret_tag: Mapped[str]
    duty: Mapped[str]
    # Both by model.
    capacity: Mapped[dict[str, Any]]
    sessions: Mapped[dict[str, Any]]
    configuration: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    # By the database's clock.
    expires_unix_ms: Mapped[int]
