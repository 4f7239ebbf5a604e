"""`antiphon shadow`."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from antiphon.api.cli import accounts, trials
from antiphon.api.cli.table import print_table

if TYPE_CHECKING:
    from antiphon.api.store.database import Database

_COLUMNS = "id", "engine", "candidate_engine", "version", "status", "percent"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser("start", help="mirror sessions to a candidate").add_argument
    add("engine", help="whose sessions are mirrored")
    add("version", help="of the candidate's workers")
    add("--candidate-engine", metavar="ENGINE", help="if it is another one")
    add("--percent", type=trials.percent, metavar="P", help="of sessions (10)")
    actions.add_parser("list", help="list the latest runs")
    report = actions.add_parser("report", help="compare the shadows with the calls they mirror")
    stop = actions.add_parser("stop", help="end a run, and keep its report")
    for action in report, stop:
        action.add_argument("which", help=trials.WHICH)
    stop.add_argument("--reason", help="for the audit trail")
    for action in actions.choices.values():
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    with accounts.opened(in_use=True) as database:
        record = _act(database, args)
    if args.json:
        print(json.dumps(record))
        return 0
    print_table(record.get("shadow_runs", [record]), *_COLUMNS)
    if args.action in ("report", "stop"):
        trials.print_report(report := record["report"])
        print(f"\nShed for lack of room: {report['shed']}", *report["findings"], sep="\n")
    return 0


def _act(database: Database, args: argparse.Namespace) -> dict[str, Any]:
    from antiphon.api.accounts.audit import CLI
    from antiphon.api.fleet.rollout import requests, shadows

    match args.action:
        case "start":
            fields = accounts.given(args, *requests.StartShadow.model_fields)
            return shadows.start(database, CLI, accounts.read(requests.StartShadow, fields))
        case "list":
            return {"shadow_runs": shadows.page(database, None, trials.MOST_LISTED)}
        case "report":
            return shadows.show(database, args.which)
    reason = accounts.read(requests.Explained, accounts.given(args, "reason")).reason
    return shadows.stop(database, CLI, args.which, reason)
