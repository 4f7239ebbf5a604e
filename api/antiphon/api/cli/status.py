"""`antiphon status`."""

import argparse
import asyncio
import json
from typing import Any

from antiphon.api.cli.local import fleet_database, local_roster, roster_or_fleet
from antiphon.api.cli.table import print_table
from antiphon.api.fleet.status import ask_media, describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    roster = roster_or_fleet()
    processes = describe(roster, asyncio.run(ask_media(roster))) if roster else []
    if roster is None or roster.is_shared:
        _show_fleet(processes, args.json)
        return 0
    if args.json:
        print(json.dumps({"url": roster.base_url, "models": roster.models, "processes": processes}))
    else:
        print(f"{roster.base_url} serves {', '.join(roster.models)}\n")
        print_table(
            processes, "role", "id", "pid", "ready", "duty", "sessions", "late_frames", "restarts"
        )
    return 0


def _show_fleet(own: list[dict[str, Any]], as_json: bool) -> None:
    """This machine's processes, and then all that hold a lease."""
    from antiphon.api.fleet import leases

    with fleet_database() as database:
        found = [*leases.describe(database, "gateway"), *leases.describe(database, "worker")]
    if not (own or found):
        # It says that no server is running.
        local_roster()
    members = [
        {"role": one.pop("object"), "pid": None} | one | {"sessions": sum(one["sessions"].values())}
        for one in found
    ]
    if as_json:
        print(json.dumps({"processes": [*own, *members]}))
    else:
        columns = "role", "id", "pid", "region", "version", "address", "ready", "duty", "sessions"
        print_table([*own, *members], *columns)
