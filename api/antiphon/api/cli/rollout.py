"""`antiphon rollout`."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from antiphon.api.cli import accounts, trials, values
from antiphon.api.cli.table import print_table

if TYPE_CHECKING:
    from antiphon.api.store.database import Database

_VERBS = {
    "pause": "hold a ramp at its stage; it can still roll back by itself",
    "resume": "let a paused ramp go on",
    "advance": "go to the next stage now",
    "rollback": "end a ramp, and move the candidate's calls back",
}
_COLUMNS = "id", "engine", "baseline_version", "version", "status", "percent"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    pin = actions.add_parser("pin", help="give an engine's callers to this version alone")
    unpin = actions.add_parser("unpin", help="give them to any version again")
    start = actions.add_parser(
        "start", help="ramp to another version", argument_default=argparse.SUPPRESS
    )
    for action in pin, unpin, start:
        action.add_argument("engine")
    for action in pin, start:
        action.add_argument("version")
    add = start.add_argument
    add("--stages", type=trials.percents, metavar="LIST", help="of new sessions (1,10,50,100)")
    add("--hold", dest="hold_s", type=values.duration_s, metavar="TIME", help="each stage (10m)")
    add("--min-sessions", type=values.count, metavar="N", help="on the candidate, a stage (20)")
    add = start.add_argument_group("by how much the candidate may be worse").add_argument
    add("--late-percent", type=trials.percent, metavar="P", help="of its frames (1)")
    add("--error-percent", type=trials.percent, metavar="P", help="of its sessions (2)")
    add("--reply-ms", type=values.count, metavar="N", help="(200)")
    actions.add_parser("list", help="list the pins and the latest ramps")
    show = actions.add_parser("show", help="compare a ramp's two versions")
    show.add_argument("which", help=trials.WHICH)
    for verb, summary in _VERBS.items():
        (action := actions.add_parser(verb, help=summary)).add_argument("which", help=trials.WHICH)
        action.add_argument("--reason", help="for the audit trail")
    for action in actions.choices.values():
        action.add_argument("--json", action="store_true", default=False, help="print JSON")


def run(args: argparse.Namespace) -> int:
    with accounts.opened(in_use=True) as database:
        record = _act(database, args)
    if args.json:
        print(json.dumps(record))
    elif args.action == "list":
        print_table([one | {"engine": one["id"]} for one in record["pins"]], "engine", "version")
        print()
        print_table(record["rollouts"], *_COLUMNS, "cause")
    elif args.action == "pin":
        print(f"New sessions of {record['id']} go to version {record['version']}.")
    elif args.action == "unpin":
        print(f"New sessions of {record['id']} go to any version.")
    else:
        print_table([record], *_COLUMNS)
        if args.action != "start":
            trials.print_report(record["report"])
        if record["reason"]:
            print(f"\n{record['reason']}")
        if record["waits_for"]:
            print(f"\nThis stage needs {record['waits_for']}.")
    return 0


def _act(database: Database, args: argparse.Namespace) -> dict[str, Any]:
    from antiphon.api.accounts.audit import CLI
    from antiphon.api.fleet.rollout import ramps, requests, versions

    match args.action:
        case "pin":
            version = accounts.read(requests.SetPin, accounts.given(args, "version")).version
            return versions.pin(database, CLI, args.engine, version)
        case "unpin":
            return versions.unpin(database, CLI, args.engine)
        case "start":
            fields = accounts.given(args, *requests.StartRamp.model_fields)
            fields["margins"] = accounts.given(args, *requests.Margins.model_fields)
            return ramps.start(database, CLI, accounts.read(requests.StartRamp, fields))
        case "list":
            latest = ramps.page(database, None, trials.MOST_LISTED)
            return {"pins": versions.pins(database), "rollouts": latest}
        case "show":
            return ramps.show(database, args.which)
    reason = accounts.read(requests.Explained, accounts.given(args, "reason")).reason
    return ramps.command(database, CLI, args.which, args.action, reason)
