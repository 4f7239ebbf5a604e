"""`antiphon migrate`."""

import argparse

from antiphon.api.cli.errors import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(args: argparse.Namespace) -> int:
    from antiphon.api.store.database import StoreError, open_database

    try:
        open_database()
    except StoreError as error:
        raise CommandError(str(error)) from None
    print("The database is up to date.")
    return 0
