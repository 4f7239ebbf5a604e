"""What an operator may ask of switches, ramps and shadow runs, by REST or from the command line."""

from collections.abc import Collection
from difflib import get_close_matches
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from antiphon.api.accounts.requests import tidy_name
from antiphon.api.fleet.rollout import comparison
from antiphon.api.fleet.rollout.orders import Kind
from antiphon.api.protocol.base import Strict, refuse
from antiphon.api.protocol.errors import ProtocolError, excerpt
from antiphon.inference.link.entries import MODELS

_MARGINS = comparison.Margins()
_MOST_LISTED = 10


def unknown(
    what: str, name: str, known: Collection[str], param: str, more: str = ""
) -> ProtocolError:
    message = f"There is no {what} '{excerpt(name)}'."
    if near := get_close_matches(name, known, 1):
        message += f" Did you mean '{near[0]}'?"
    elif known:
        message += f" Use one of: {', '.join(sorted(known)[:_MOST_LISTED])}."
    return ProtocolError("invalid_value", message + more, param)


def engine_named(name: str, param: str) -> str:
    if (engine := name.strip().lower()) not in MODELS:
        raise unknown("engine", name, MODELS, param)
    return engine


def _printable(given: str) -> str:
    if not ((text := tidy_name(given)) and text.isprintable()):
        refuse("invalid_value", "must be printable text, and not empty")
    return text


def _check_stages(stages: list[float]) -> list[float]:
    if any(earlier >= later for earlier, later in pairwise(stages)):
        refuse("invalid_value", "must rise from each stage to the next")
    if stages[0] == 100:
        refuse("invalid_value", "must start below 100, or there is no baseline to compare with")
    return stages if stages[-1] == 100 else [*stages, 100]


type Label = Annotated[str, Field(max_length=128), AfterValidator(_printable)]
type Reason = Annotated[str, Field(max_length=500), AfterValidator(_printable)]
type Percent = Annotated[float, Field(gt=0, le=100)]
type Stages = Annotated[
    list[Percent], Field(min_length=1, max_length=20), AfterValidator(_check_stages)
]


class Explained(Strict):
    reason: Reason | None = None


class Flip(Explained):
    """With `force`, a worker, region or backend need not be known yet."""

    kind: Kind
    name: Label
    off: bool
    force: bool = False


class SetPin(Strict):
    version: Label


class Margins(Strict):
    late_percent: float = Field(default=_MARGINS.late_percent, ge=0, le=100)
    error_percent: float = Field(default=_MARGINS.error_percent, ge=0, le=100)
    reply_ms: int = Field(default=_MARGINS.reply_ms, ge=0, le=10_000)


class StartRamp(Strict):
    engine: Label
    version: Label
    stages: Stages = Field(default=[1, 10, 50, 100])
    hold_s: int = Field(default=600, ge=1, le=30 * 24 * 60 * 60)
    min_sessions: int = Field(default=20, ge=1, le=10**9)
    margins: Margins = Margins()


class StartShadow(Strict):
    """The candidate is `engine` itself, unless `candidate_engine` names another."""

    engine: Label
    version: Label
    candidate_engine: Label | None = None
    percent: Percent = 10
