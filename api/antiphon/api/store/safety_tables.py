"""End users who are blocked."""

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class BlockRow(Base):
    """It outlives an erasure, or that would be a way back in. So it holds no identifier."""

    __tablename__ = "safety_blocks"
    __table_args__ = (Index(None, "project_id", "digest"),)

    digest: Mapped[str] = mapped_column(primary_key=True)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    # The call that led to it, unless an operator made it.
    session_id: Mapped[str | None]
    categories: Mapped[list[str]] = mapped_column(JSON)
    created_at: Mapped[int]
