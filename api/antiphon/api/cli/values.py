"""Reads durations, times and amounts as people type them. What could mean two things is refused."""

import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal

_UNITS_S = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3_600: "h hr hrs hour hours",
        86_400: "d day days",
        604_800: "w week weeks",
        31_536_000: "y year years",
    }.items()
    for name in names.split()
}
_NONE = ("none", "never", "unlimited")


def or_none[T](read: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda text: None if text.strip().lower() in _NONE else read(text)


def count(text: str) -> int:
    if not re.fullmatch(r"\d{1,18}", text.strip()):
        raise ArgumentTypeError(f"{text!r} is no whole number. Write digits only, as in 1000")
    return int(text)


def micros(text: str) -> int:
    # With three decimals, 1.000 could be a thousand.
    if not re.fullmatch(r"\d{1,9}(\.\d{1,2})?", text.strip()):
        raise ArgumentTypeError(f"{text!r} is no amount. Write it as in 1250 or 1250.50")
    return int(Decimal(text.strip()) * 1_000_000)


def duration_s(text: str) -> int:
    if text.strip() == "0":
        return 0
    part = r"(\d{1,9}(?:\.\d{1,2})?)\s*([a-z]+)\s*"
    # A capital M means months to some.
    typed = text.strip() if re.search(r"\d\s*M\b", text) else text.strip().lower()
    parts = re.findall(part, typed) if re.fullmatch(f"(?:{part})+", typed) else []
    if not parts or any(unit not in _UNITS_S for _, unit in parts):
        raise ArgumentTypeError(f"{text!r} is no duration. Write it as in 90s, 15m, 12h or 30d")
    return int(sum(Decimal(number) * _UNITS_S[unit] for number, unit in parts))


def expiry(text: str) -> dict[str, int | None]:
    """A duration from now, or an ISO time, which is in UTC unless it says otherwise."""
    if text.strip().lower() in _NONE:
        return {"expires_at": None}
    try:
        if re.match(r"\s*\d{4}-", text):
            time = datetime.fromisoformat(text.strip().upper().removesuffix(" UTC"))
            return {"expires_at": int(time.replace(tzinfo=time.tzinfo or UTC).timestamp())}
        return {"expires_in_seconds": duration_s(text)}
    except ValueError, ArgumentTypeError:
        forms = "30d, 12h, 2030-01-31, 2030-01-31T18:00+01:00 or never"
        raise ArgumentTypeError(f"{text!r} is no time. Write it as in {forms}") from None


def show_time(unix_s: int | None) -> str | None:
    return None if unix_s is None else f"{datetime.fromtimestamp(unix_s, UTC):%Y-%m-%dT%H:%M:%SZ}"
