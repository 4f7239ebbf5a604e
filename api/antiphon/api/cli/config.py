"""`antiphon config`."""

import argparse
import json
from typing import Any

from antiphon.api.cli import accounts, roles, startup, values
from antiphon.api.cli.table import print_table
from antiphon.api.configuration import environment, fingerprint
from antiphon.api.configuration.declared import SETTINGS
from antiphon.api.configuration.file import options_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    add = actions.add_parser
    check = add("check", help="check and print the settings that a server would start with")
    check.add_argument("server", nargs="?", choices=startup.SERVERS, default="serve")
    check.add_argument("options", nargs=argparse.REMAINDER, help="the options of that command")
    show = add("show", help="print a running process's configuration")
    drift = add(
        "drift", help="compare each running process with what is approved; 1 if any differs"
    )
    approve = add("approve", help="take a running process's configuration as known-good")
    revoke = add("revoke", help="withdraw an approval")
    listing = add("approved", help="list the known-good configurations")
    for action in show, approve:
        action.add_argument("process", help="its ID, as in `antiphon config drift`")
    approve.add_argument("--replace", action="store_true", help="revoke its role's others")
    revoke.add_argument("fingerprint")
    for action in approve, revoke:
        action.add_argument("--reason", help="for the audit trail")
    for action in show, drift, approve, revoke, listing:
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    if args.action == "check":
        return _check(args)
    from antiphon.api.accounts.audit import CLI
    from antiphon.api.configuration import baselines
    from antiphon.api.fleet.rollout.requests import Explained

    result: dict[str, Any]
    with accounts.opened() as database:
        reason = accounts.read(Explained, accounts.given(args, "reason")).reason
        match args.action:
            case "show":
                result = baselines.process(database, args.process)
            case "drift":
                result = {"processes": baselines.processes(database)}
            case "approve":
                result = baselines.approve(database, CLI, args.process, args.replace, reason)
            case "revoke":
                result = baselines.revoke(database, CLI, args.fingerprint, reason)
            case _:
                result = {"baselines": baselines.listing(database)}
    if args.json:
        print(json.dumps(result))
    else:
        _print(args.action, result)
    return int(args.action == "drift" and any(one["differences"] for one in result["processes"]))


def _print(action: str, result: dict[str, Any]) -> None:
    match action:
        case "show":
            _print_processes([result])
            print()
            rows = [{"field": name, "value": text} for name, text in result["fields"].items()]
            print_table(rows, "field", "value")
        case "drift" if result["processes"]:
            _print_processes(result["processes"])
        case "drift":
            print("No process is running on this database.")
        case "approve":
            print(f"Approved {result['id']} for each {result['role']}.")
        case "revoke":
            print(f"Revoked {result['id']}.")
        case _:
            found = result["baselines"]
            rows = [one | {"since": values.show_time(one["created_at"])} for one in found]
            print_table(rows, "id", "role", "processes", "since", "actor")


def _print_processes(processes: list[dict[str, Any]]) -> None:
    print_table(processes, "role", "id", "fingerprint", "status", "baseline")
    if rows := [one | change for one in processes for change in one["differences"]]:
        print()
        print_table(rows, "id", "field", "expected", "actual")


def _check(args: argparse.Namespace) -> int:
    """Needs no database, port or model, so it can run beside a server or before an upgrade."""
    parser = args.server_parsers[args.server]
    given = startup.parse(parser, args.options)
    startup.check(args.server, given, options_of(parser))
    if args.server != "serve":
        roles.need_database()
        roles.link_secret()
    if args.server != "worker":
        startup.stop_at(_faults_of_readers())
    from_file = args.config_file.applied if args.config_file else ()
    rows = [
        {"setting": f"--{key.replace('_', '-')}", "value": text}
        for key, action in options_of(parser).items()
        if (text := fingerprint.option_text(getattr(given, action.dest, None)))
    ]
    for name, setting in SETTINGS.items():
        if args.server == "serve" or setting.used_by in (args.server, "both"):
            source = "environment" if environment.text_of(setting) else "default"
            if text := fingerprint.masked(setting, fingerprint.effective(setting)):
                row = {"setting": setting.variable, "value": text}
                rows.append(row | {"from": "file" if name in from_file else source})
    print_table(rows, "setting", "value", "from")
    return 0


def _faults_of_readers() -> list[str]:
    """What a gateway's own parts would refuse as they start."""
    from antiphon.api.accounts.billing.stripe_settings import StripeSettings
    from antiphon.api.delegation.backend.routes import Routes
    from antiphon.api.delegation.tools.addresses import Reach
    from antiphon.api.records.shelves import open_shelf
    from antiphon.api.store.database import StoreError
    from antiphon.api.store.vault import given_keys

    faults = []
    readers = Routes.from_environment, Reach.from_environment, StripeSettings.from_environment
    for read in (*readers, open_shelf, given_keys):
        try:
            read()
        except (StoreError, ValueError) as error:
            faults.append(str(error))
    return faults
