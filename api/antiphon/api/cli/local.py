"""Finds the server that runs on this machine, through the data folder alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from antiphon.api.cli.errors import CommandError
from antiphon.api.fleet.roster import Roster, is_running, read_roster
from antiphon.api.settings import data_dir, database_url

if TYPE_CHECKING:
    from antiphon.api.store.database import Database


@dataclass(frozen=True)
class LocalServer:
    """`key` is good for the default project for as long as this server runs."""

    base_url: str
    key: str = field(repr=False)


def local_roster() -> Roster:
    try:
        if is_running():
            return read_roster()
    except FileNotFoundError:
        pass
    raise CommandError(
        f"No server is running on the data folder {data_dir()}. "
        "Start one with `antiphon serve`, or set ANTIPHON_DATA_DIR to that of a running one."
    )


def roster_or_fleet() -> Roster | None:
    """None if no server runs here, and there is a database in which to look for a fleet."""
    try:
        return local_roster()
    except CommandError:
        if database_url():
            return None
        raise


@contextmanager
def fleet_database() -> Iterator[Database]:
    from sqlalchemy.exc import SQLAlchemyError

    from antiphon.api.store.database import StoreError, first_line, join_database

    if not database_url():
        raise CommandError("Set ANTIPHON_DATABASE_URL to the PostgreSQL database of the fleet.")
    try:
        yield join_database(allow_newer=True)
    except (SQLAlchemyError, StoreError) as error:
        raise CommandError(first_line(error)) from None


def local_server() -> LocalServer:
    roster = local_roster()
    return LocalServer(roster.base_url, roster.local_key)
