"""What the commands on projects and keys share. They work whether or not a server is running."""

import argparse
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from antiphon.api.cli import values
from antiphon.api.cli.errors import CommandError
from antiphon.api.settings import data_dir, database_url

if TYPE_CHECKING:
    from pydantic import BaseModel

    from antiphon.api.store.database import Database

_LIMITS: dict[str, tuple[str, str, Callable[[str], int], str]] = {
    "concurrent_sessions": ("--concurrent-sessions", "N", values.count, "sessions at once"),
    "starts_per_minute": ("--starts-per-minute", "N", values.count, "starts in any 60 s"),
    "session_seconds": ("--session-length", "TIME", values.duration_s, "as in 90s or 15m"),
    "monthly_minutes": ("--monthly-minutes", "N", values.count, "in a calendar month, by UTC"),
    "monthly_spend_micros": ("--monthly-spend", "AMOUNT", values.micros, "as in 49.50"),
}
_FLAGS = {f"limits.{name}": about[0] for name, about in _LIMITS.items()} | {
    "expires_at": "--expires",
    "expires_in_seconds": "--expires",
    "name": "The name",
    "overlap_s": "--overlap",
    "retention_days": "--retention-days",
    "scopes": "--scopes",
}


def add_limits(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("quotas", "'none' removes one")
    for name, (flag, metavar, read, summary) in _LIMITS.items():
        group.add_argument(
            flag,
            dest=name,
            metavar=metavar,
            type=values.or_none(read),
            default=argparse.SUPPRESS,
            help=summary,
        )


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of `names`, and the quotas, that are on the command line."""
    typed = vars(args)
    limits = {name: typed[name] for name in _LIMITS if name in typed}
    fields = {name: typed[name] for name in names if name in typed}
    return fields | ({"limits": limits} if limits else {})


def read[M: BaseModel](model: type[M], fields: Mapping[str, Any]) -> M:
    from antiphon.api.protocol.parsing import parse_body

    # Bytes that were not text become a control character, which no field takes.
    text = re.sub("[\ud800-\udfff]", r"\\u0000", json.dumps(fields, ensure_ascii=False))
    return parse_body(text.encode(), model)


@contextmanager
def opened(in_use: bool = False) -> Iterator[Database]:
    """Turns whatever goes wrong inside into one line.

    With `in_use`, it is neither made nor migrated: an order in a new one would reach no server.
    """
    from sqlalchemy.exc import SQLAlchemyError

    from antiphon.api.protocol.errors import ProtocolError
    from antiphon.api.store.database import StoreError, first_line, join_database, open_database

    if in_use and not (database_url() or any(data_dir().glob("*.db"))):
        raise CommandError(
            f"There is no database in {data_dir()}. "
            "Set ANTIPHON_DATABASE_URL or ANTIPHON_DATA_DIR as the server has them."
        )
    try:
        yield join_database(allow_newer=True) if in_use else open_database()
    except ProtocolError as error:
        flag = _FLAGS.get(error.param or "", f"'{error.param}'")
        raise CommandError(str(error).replace(f"'{error.param}'", flag, 1)) from None
    except StoreError as error:
        raise CommandError(error) from None
    except SQLAlchemyError as error:
        raise CommandError(f"The database failed: {first_line(error)}") from None


def show_limits(limits: Mapping[str, int | None]) -> str | None:
    """In the words of the options that set them."""
    shown = [
        f"{_LIMITS[name][0].removeprefix('--')}={show_amount(name, most)}"
        for name, most in limits.items()
        if most is not None
    ]
    return " ".join(shown) or None


def show_amount(quota: str, amount: int) -> str:
    if quota == "monthly_spend_micros":
        return f"{Decimal(amount) / 1_000_000:.2f}"
    return f"{amount}s" if quota == "session_seconds" else str(amount)
