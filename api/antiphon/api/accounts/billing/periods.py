"""Days and months, in UTC and as Unix seconds."""

from datetime import UTC, date, datetime

DAY_S = 24 * 60 * 60


def day_start(unix_s: float) -> int:
    return int(unix_s) // DAY_S * DAY_S


def month_start(unix_s: float) -> int:
    return start_of(date_of(unix_s).replace(day=1))


def date_of(unix_s: float) -> date:
    return datetime.fromtimestamp(unix_s, UTC).date()


def start_of(day: date) -> int:
    return (day - date(1970, 1, 1)).days * DAY_S
