"""`antiphon projects`."""

import argparse
import json
import time

from antiphon.api.cli import accounts, values
from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions, unset = parser.add_subparsers(dest="action", required=True), argparse.SUPPRESS
    create = actions.add_parser("create", help="make a project")
    listing = actions.add_parser("list", help="list projects")
    show = actions.add_parser("show", help="show how much of its quotas a project has used")
    update = actions.add_parser("update", help="change a project's name, settings or quotas")
    archive = actions.add_parser("archive", help="revoke all of a project's keys, for good")
    create.add_argument("name")
    for action in show, update, archive:
        action.add_argument("project", help="its name or ID")
    update.add_argument("--name", default=unset, help="a new name")
    for action in create, update:
        add = action.add_argument
        add("--retention-days", type=values.count, default=unset, metavar="N", help="at first 30")
        add(
            "--keep-transcripts",
            action=argparse.BooleanOptionalAction,
            default=unset,
            help="of sessions that do not set 'store'",
        )
        add(
            "--allow-shadows",
            action=argparse.BooleanOptionalAction,
            default=unset,
            help="whether its sessions may be mirrored to a candidate engine",
        )
        add("--opening-notice", default=unset, metavar="TEXT", help="said first in each call")
        accounts.add_limits(action)
    for action in create, listing, show, update, archive:
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.accounts import audit, projects, requests
    from antiphon.api.accounts.quotas import slots

    fields = accounts.given(args, "name", *requests.ChangeSettings.model_fields)
    with accounts.opened() as database:
        match args.action:
            case "list":
                rows = sorted(projects.page(database, True, None, None), key=lambda one: one.name)
            case "create":
                new = accounts.read(requests.CreateProject, fields)
                rows = [projects.create(database, audit.CLI, new)]
            case "update" if not fields:
                raise CommandError("Nothing to change was given. See --help.")
            case "update":
                change = accounts.read(requests.ChangeProject, fields)
                rows = [projects.change(database, audit.CLI, args.project, change)]
            case "archive":
                rows = [projects.archive(database, audit.CLI, args.project)]
            case _:
                rows = [projects.find(database, args.project)]
        records = [projects.describe(row) for row in rows]
        if args.action == "show":
            records[0]["used"] = slots.in_use(database, rows[0], time.time())
    if args.json:
        print(json.dumps({"projects": records} if args.action == "list" else records[0]))
        return 0
    for record in records:
        record["quotas"] = accounts.show_limits(record["limits"])
    print_table(records, "id", "name", "status", "retention_days", "keep_transcripts", "quotas")
    if args.action == "show":
        print(f"\nIn use: {accounts.show_limits(records[0]['used'])}")
    return 0
