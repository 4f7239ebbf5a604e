"""`antiphon playground`."""

import argparse

from antiphon.api.accounts.playground import playground_link
from antiphon.api.cli.local import local_roster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    print(playground_link(local_roster()))
    return 0
