"""`antiphon keys`. It works on the database, whether or not a server is running."""

import argparse
import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.table import print_table

if TYPE_CHECKING:
    from antiphon.api.store.tables import ApiKey, Project

MAX_PROJECT_CHARS = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="make a key, and its project if that is new")
    create.add_argument("--project", default="default", help="its name (default: %(default)s)")
    listing = actions.add_parser("list", help="list keys, without their secrets")
    listing.add_argument("--project", help="only this project's")
    for action in create, listing:
        action.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from antiphon.api.accounts import keys
    from antiphon.api.store.database import StoreError, open_database

    name = args.project
    if name is not None and not (
        name.strip() and name.isprintable() and len(name) <= MAX_PROJECT_CHARS
    ):
        raise CommandError(f"A project's name needs 1 to {MAX_PROJECT_CHARS} printable characters.")
    try:
        database = open_database()
    except StoreError as error:
        raise CommandError(error) from None
    if args.action == "create":
        project, secret = keys.ensure_project(database, name), keys.new_secret()
        record = {"key": secret} | _describe(keys.add_key(database, project, secret), project)
        shown = f"A new key for the project '{name}', shown only this once:\n{secret}"
        print(json.dumps(record) if args.json else shown)
        return 0
    records = [_describe(key, project) for key, project in keys.list_keys(database, name)]
    if args.json:
        print(json.dumps({"keys": records}))
        return 0
    for record in records:
        record["created"] = datetime.fromtimestamp(record["created_at"], UTC).date()
        record["revoked"] = record["revoked_at"] is not None
    print_table(records, "id", "project", "ends_with", "created", "revoked")
    return 0


def _describe(key: ApiKey, project: Project) -> dict[str, Any]:
    return {
        "id": key.id,
        "project": project.name,
        "project_id": project.id,
        "ends_with": key.hint,
        "created_at": key.created_at,
        "revoked_at": key.revoked_at,
    }
