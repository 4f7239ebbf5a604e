"""`antiphon status`."""

import argparse
import asyncio
import json

from antiphon.api.cli.local import local_roster
from antiphon.api.cli.table import print_table
from antiphon.api.fleet.status import ask_media, describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    roster = local_roster()
    processes = describe(roster, asyncio.run(ask_media(roster)))
    if args.json:
        print(json.dumps({"url": roster.base_url, "models": roster.models, "processes": processes}))
    else:
        print(f"{roster.base_url} serves {', '.join(roster.models)}\n")
        print_table(
            processes, "role", "id", "pid", "ready", "duty", "sessions", "late_frames", "restarts"
        )
    return 0
