"""What an operator may ask of projects and keys, by REST or from the command line."""

import time
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    model_validator,
)

from antiphon.api.accounts.scopes import SCOPES, Scope
from antiphon.api.protocol.base import Strict, literals, refuse
from antiphon.api.protocol.limits import MAX_SESSION_S

MAX_NAME_CHARS = 64
MAX_NOTICE_CHARS = 500
MAX_RETENTION_DAYS = 3_650
DEFAULT_OVERLAP_S = 24 * 60 * 60
MAX_OVERLAP_S = 30 * 24 * 60 * 60
MAX_LIFETIME_S = 100 * 366 * 24 * 60 * 60
# In the year 2286, so a time in milliseconds is refused.
_LAST_UNIX_S = 10**10


def tidy_name(name: str) -> str:
    """Names that look the same are the same, however they were typed or pasted."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def _check_name(given: str, most_chars: int = MAX_NAME_CHARS) -> str:
    # Emoji and Persian need the joiners, which Python does not count as printable.
    visible = (name := tidy_name(given)).replace("\u200c", "").replace("\u200d", "")
    if not (visible and visible.isprintable() and len(name) <= most_chars):
        refuse("invalid_value", f"needs 1 to {most_chars} printable characters")
    return name


def _check_notice(given: str) -> str | None:
    """A blank one is none."""
    return _check_name(given, MAX_NOTICE_CHARS) if given.strip() else None


def some_of(known: Sequence[str]) -> BeforeValidator:
    def check(given: Any) -> list[str]:
        if not (isinstance(given, list) and given and all(one in known for one in given)):
            refuse("invalid_value", f"must be a list of one or more of {', '.join(known)}")
        return [one for one in known if one in given]

    return BeforeValidator(check)


def _check_time(unix_s: int) -> int:
    if unix_s >= _LAST_UNIX_S:
        refuse("invalid_value", "must be a Unix time in seconds, before the year 2286")
    if unix_s <= time.time():
        refuse("invalid_value", "is in the past")
    return unix_s


type Name = Annotated[str, AfterValidator(_check_name)]
type Scopes = Annotated[list[Scope], some_of(SCOPES)]
type Count = Annotated[int, Field(ge=0, le=10**9)]
type Quota = Literal[
    "concurrent_sessions",
    "starts_per_minute",
    "session_seconds",
    "monthly_minutes",
    "monthly_spend_micros",
]


class Change(Strict):
    """What is left out stays as it is. Null removes one of the `removable`."""

    removable: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="wrap")
    @classmethod
    def _keep_nulls(cls, data: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        change = read(data)
        if isinstance(data, dict):
            change.model_fields_set.update(data.keys() & set(cls.removable))
        return change

    def values(self, limits: Mapping[str, int]) -> dict[str, Any]:
        """What to set on a row that has these `limits` now."""
        values = self.model_dump(exclude_unset=True)
        if "limits" in values:
            merged = {**limits, **values["limits"]}
            values["limits"] = {name: most for name, most in merged.items() if most is not None}
        return values


class Limits(Change):
    concurrent_sessions: Count | None = None
    starts_per_minute: Count | None = None
    session_seconds: Annotated[int, Field(ge=1, le=MAX_SESSION_S)] | None = None
    monthly_minutes: Count | None = None
    # Millionths of the currency's unit, as in the ledger.
    monthly_spend_micros: Annotated[int, Field(ge=0, le=10**15)] | None = None

    removable = literals(Quota)


class ChangeSettings(Change):
    """What a project may decide for itself."""

    retention_days: Annotated[int, Field(ge=1, le=MAX_RETENTION_DAYS)] | None = None
    keep_transcripts: bool | None = None
    allow_shadows: bool | None = None
    opening_notice: Annotated[str, AfterValidator(_check_notice)] | None = None

    removable = ("opening_notice",)


class ChangeProject(ChangeSettings):
    name: Name | None = None
    limits: Limits | None = None


class CreateProject(ChangeProject):
    name: Name


class OperatorKeyFields(Change):
    name: Name | None = None
    expires_at: Annotated[int, AfterValidator(_check_time)] | None = None
    expires_in_seconds: Annotated[int, Field(ge=1, le=MAX_LIFETIME_S)] | None = None

    removable: ClassVar[tuple[str, ...]] = ("expires_at",)

    @model_validator(mode="after")
    def _check_expiry(self) -> Self:
        if self.expires_at and self.expires_in_seconds:
            refuse("invalid_value", "cannot go with 'expires_in_seconds'", "expires_at")
        return self


class KeyFields(OperatorKeyFields):
    scopes: Scopes | None = None
    limits: Limits | None = None

    removable = ("expires_at", "scopes")


class RotateKey(Strict):
    """How long the old key goes on working."""

    overlap_s: int = Field(default=DEFAULT_OVERLAP_S, ge=0, le=MAX_OVERLAP_S)


def show_limits(limits: Mapping[str, int]) -> dict[str, int | None]:
    return {name: limits.get(name) for name in Limits.model_fields}
