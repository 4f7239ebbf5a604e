"""What a resumable session needs until it ends."""

from sqlalchemy import ForeignKey, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from antiphon.api.store.tables import Base


class ResumeRow(Base):
    __tablename__ = "resumes"

    session_id: Mapped[str] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    token_sha256: Mapped[str]
    # The time of its last checkpoint, and until when that may be taken up.
    saved_unix_ms: Mapped[int]
    until_unix_ms: Mapped[int]
    # Whether it is known that no media process has the session.
    vacant: Mapped[bool]
    # What another gateway has asked of its owner: "release" or "hang_up".
    wanted: Mapped[str | None]


class PartRow(Base):
    """One part of its latest checkpoint."""

    __tablename__ = "checkpoint_parts"

    session_id: Mapped[str] = mapped_column(ForeignKey("sessions.id"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    data: Mapped[bytes] = mapped_column(LargeBinary)
