"""`antiphon keys`."""

import argparse
import json
import re
from typing import TYPE_CHECKING, Any

from antiphon.api.cli import accounts, values
from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.table import print_table

if TYPE_CHECKING:
    from antiphon.api.accounts.requests import OperatorKeyFields
    from antiphon.api.store.database import Database
    from antiphon.api.store.tables import Key


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="make a key, and its project if that is new")
    listing = actions.add_parser("list", help="list keys, without their secrets")
    update = actions.add_parser("update", help="change a key's name, scopes, expiry or quotas")
    rotate = actions.add_parser("rotate", help="replace a key with one of the same powers")
    revoke = actions.add_parser("revoke", help="revoke a key for good, and end its calls")
    for action, default in (create, "default"), (listing, "all"):
        whose = action.add_mutually_exclusive_group()
        whose.add_argument("--project", help=f"its name or ID (default: {default})")
        whose.add_argument("--operator", action="store_true", help="for /v1/organization")
    for action in update, rotate, revoke:
        action.add_argument("key", help="its ID, or the key itself")
    for action in create, update:
        add, unset = action.add_argument, argparse.SUPPRESS
        add("--name", default=unset, help="a label")
        add(
            "--scopes",
            nargs="+",
            action="extend",
            default=unset,
            metavar="SCOPE",
            help="'all', or some of: calls, and :read or :write after records, tools, webhooks, "
            "billing or project",
        )
        add("--expires", type=values.expiry, metavar="WHEN", help="as in 30d, 2030-01-31 or never")
        accounts.add_limits(action)
    rotate.add_argument(
        "--overlap",
        type=values.duration_s,
        default="24h",
        metavar="TIME",
        help="how long the old key still works (default: %(default)s)",
    )
    for action in create, listing, update, rotate, revoke:
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.accounts import audit, keys, projects, requests

    with accounts.opened() as database:
        if args.action == "list":
            listed = [_describe(database, key) for key in _listed(database, args)]
            _print(args, {"keys": listed}, listed)
            return 0
        secret, note = None, ""
        if args.action == "create":
            fields, project = _fields(args, args.operator), None
            if not args.operator:
                name = projects.DEFAULT if args.project is None else args.project
                accounts.read(requests.CreateProject, {"name": name})
                project = keys.ensure_project(database, name, audit.CLI)
                # A mistyped name makes a project, and this shows it.
                if not (project.limits or keys.list_keys(database, project.id, limit=1)):
                    note = f"The project '{project.name}' is new, and has no quotas.\n"
            secret = keys.new_secret(operator=args.operator)
            key = keys.add_key(database, project, secret, audit.CLI, fields)
        else:
            key = _named(database, args.key.strip())
            if args.action == "revoke":
                key = keys.revoke(database, audit.CLI, key.id)
            elif args.action == "update":
                fields = _fields(args, keys.project_of(key) is None)
                if not fields.model_fields_set:
                    raise CommandError("Nothing to change was given. See --help.")
                key = keys.change(database, audit.CLI, key.id, fields)
            else:
                overlap_s = accounts.read(requests.RotateKey, {"overlap_s": args.overlap}).overlap_s
                old_id, (key, secret) = key.id, keys.rotate(database, audit.CLI, key.id, overlap_s)
                until = values.show_time(keys.get(database, old_id).expires_at)
                note = f"The old key and its calls end at {until}.\n"
        record = _describe(database, key)
    if secret and not args.json:
        whose = f"the project '{record['project']}'" if record["project"] else "an operator"
        print(f"{note}A new key for {whose}, shown only this once:\n{secret}")
    else:
        _print(args, ({"key": secret} if secret else {}) | record, [record])
    return 0


def _named(database: Database, id_or_secret: str) -> Key:
    from antiphon.api.accounts import keys

    if key := keys.find_key(database, id_or_secret):
        return key
    if id_or_secret.startswith("sk-"):
        raise CommandError("That is not a key of this server.")
    return keys.get(database, id_or_secret)


def _listed(database: Database, args: argparse.Namespace) -> list[Key]:
    from antiphon.api.accounts import keys, projects

    if args.operator:
        return keys.list_keys(database, None)
    if args.project is not None:
        return keys.list_keys(database, projects.find(database, args.project).id)
    owners = sorted(projects.page(database, True, None, None), key=lambda one: one.name)
    return [key for project in owners for key in keys.list_keys(database, project.id)]


def _fields(args: argparse.Namespace, operator: bool) -> OperatorKeyFields:
    from antiphon.api.accounts import requests

    fields = accounts.given(args, "name", "scopes") | (args.expires or {})
    if operator and fields.keys() & {"scopes", "limits"}:
        raise CommandError("An operator's key has no scopes or quotas.")
    if "scopes" in fields:
        scopes = re.findall(r"[^\s,;]+", " ".join(fields["scopes"]).lower())
        fields["scopes"] = None if scopes == ["all"] else scopes
    return accounts.read(requests.OperatorKeyFields if operator else requests.KeyFields, fields)


def _describe(database: Database, key: Key) -> dict[str, Any]:
    from antiphon.api.accounts import keys, projects

    project_id = keys.project_of(key)
    return keys.describe(key) | {"project": project_id and projects.find(database, project_id).name}


def _print(args: argparse.Namespace, result: dict[str, Any], records: list[dict[str, Any]]) -> None:
    if args.json:
        print(json.dumps(result))
        return
    for record in records:
        for name in "created", "expires", "last_used":
            record[name] = values.show_time(record[f"{name}_at"])
        record["name"] = record["name"] or None
        record["scopes"] = record["project"] and ",".join(record["scopes"] or ["all"])
        record["quotas"] = accounts.show_limits(record.get("limits", {}))
    times = "created", "expires", "last_used"
    print_table(records, "id", "project", "name", "ends_with", "status", *times, "scopes", "quotas")
