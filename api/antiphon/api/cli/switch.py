"""`antiphon switch`."""

import argparse
import json

from antiphon.api.cli import accounts, values
from antiphon.api.cli.table import print_table

_NAMES = (
    "an engine or ENGINE@VERSION; a worker's ID; a region; sped, snap, instant_connect or "
    "shadowing; a backend's URL"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    off = actions.add_parser("off", help="stop it everywhere, also for calls that are running")
    on = actions.add_parser("on", help="allow it again")
    listing = actions.add_parser("list", help="list what is switched off")
    for action in off, on:
        kinds = "engine", "worker", "region", "feature", "backend"
        action.add_argument("kind", type=str.lower, choices=kinds)
        action.add_argument("name", help=_NAMES)
        action.add_argument("--reason", help="for the audit trail")
    off.add_argument("--force", action="store_true", help="even if nothing has that name now")
    for action in off, on, listing:
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.accounts import audit
    from antiphon.api.fleet.rollout import requests, switches

    with accounts.opened(in_use=True) as database:
        if args.action == "list":
            found = switches.listing(database)
        else:
            fields = accounts.given(args, "kind", "name", "reason", "force")
            asked = accounts.read(requests.Flip, fields | {"off": args.action == "off"})
            record = switches.flip(database, audit.CLI, asked)
    if args.json:
        print(json.dumps({"switches": found} if args.action == "list" else record))
    elif args.action != "list":
        state = f"is now {args.action}" if record["changed"] else f"was {args.action} already"
        print(f"The {record['kind']} {record['name']} {state}.")
    elif found:
        rows = [one | {"off_since": values.show_time(one["created_at"])} for one in found]
        print_table(rows, "kind", "name", "off_since", "actor", "reason")
    else:
        print("Nothing is switched off.")
    return 0
