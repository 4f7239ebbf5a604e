"""`antiphon bench native`."""

import argparse
import os
import sys
from importlib.util import find_spec

from antiphon.api.cli.errors import CommandError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("engine", choices=["native"])
    parser.add_argument("options", nargs=argparse.REMAINDER, help="see: antiphon bench native -h")


def run(args: argparse.Namespace) -> int:
    if not find_spec("torch"):
        raise CommandError("This needs torch. Run `make install-native` in the repository.")
    module = f"antiphon.inference.{args.engine}.bench"
    os.execv(sys.executable, [sys.executable, "-P", "-m", module, *args.options])
