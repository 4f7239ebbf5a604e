"""`antiphon audit`."""

import argparse
import json

from antiphon.api.cli import accounts, values
from antiphon.api.cli.table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--project", help="only this project's, by name or ID")
    add("--limit", type=values.count, default=50, metavar="N", help="(default: %(default)s)")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.accounts import audit, projects

    with accounts.opened() as database:
        filters = {"project_id": projects.find(database, args.project).id} if args.project else {}
        entries = audit.page(database, filters, None, args.limit)
    if args.json:
        print(json.dumps({"entries": entries}))
        return 0
    for entry in entries:
        entry["time"] = values.show_time(entry["effective_at"])
        entry["details"] = json.dumps(entry["details"]) if entry["details"] else None
    print_table(entries, "time", "actor", "type", "target_id", "details")
    return 0
