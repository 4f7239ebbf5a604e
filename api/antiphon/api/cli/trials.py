"""What `antiphon rollout` and `antiphon shadow` share."""

import re
from argparse import ArgumentTypeError
from collections.abc import Mapping
from typing import Any

from antiphon.api.cli.table import print_table

WHICH = "its ID, or an engine's name for its latest"
MOST_LISTED = 50


def percent(text: str) -> float:
    if not (found := re.fullmatch(r"\s*(\d{1,3}(?:\.\d*)?|\.\d+)\s*%?\s*", text)):
        raise ArgumentTypeError(f"{text!r} is no percentage. Write it as in 5, 5% or 0.5")
    return float(found[1])


def percents(text: str) -> list[float]:
    return [percent(one) for one in re.split(r"[,;]|\s+(?=[\d.])", text) if one.strip()]


def print_report(report: Mapping[str, Any]) -> None:
    print()
    sides = [{"side": side} | report[side] for side in ("baseline", "candidate")]
    print_table(sides, *sides[0])
