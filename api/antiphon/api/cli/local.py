"""Finds the server that runs on this machine, through the data folder alone."""

from dataclasses import dataclass, field

from antiphon.api.cli.errors import CommandError
from antiphon.api.fleet.roster import Roster, is_running, read_roster
from antiphon.api.settings import data_dir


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


def local_server() -> LocalServer:
    roster = local_roster()
    return LocalServer(roster.base_url, roster.local_key)
