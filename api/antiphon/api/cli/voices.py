"""`antiphon voices`: the voices that this machine's workers offer."""

import argparse
import json
import subprocess
import sys

from antiphon.api.cli.errors import CommandError
from antiphon.api.cli.table import print_table
from antiphon.api.protocol.names import OFFICIAL_VOICES, is_official

_OPTIONS = "wanted", "name", "licence", "register", "language"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    listing = actions.add_parser("list", help="list each voice with its language and licence")
    install = actions.add_parser("install", help="add a Piper voice, by its name or from a file")
    add = install.add_argument
    add("wanted", metavar="NAME|FILE", help="such as es_ES-davefx-medium, or mine.onnx")
    add("--name", help="what sessions call it; by default, its speaker's or its file's name")
    add("--licence", "--license", help="by default, what its MODEL_CARD says")
    add("--language", help="by default, what its configuration says")
    add("--register", choices=list(OFFICIAL_VOICES), help="to pair it with a like voice")
    for action in listing, install:
        action.add_argument("--json", action="store_true", help="print JSON")
    actions.add_parser("remove", help="remove an installed voice").add_argument("name")


def run(args: argparse.Namespace) -> int:
    if args.action == "install" and is_official(args.name):
        raise CommandError(f"'{args.name}' is one of OpenAI's voices. Give another --name.")
    options = {name: value for name, value in vars(args).items() if name in _OPTIONS}
    # A process of its own, as in a server: this package loads no model.
    command = [sys.executable, "-P", "-m", "antiphon.inference.composed.voices", args.action]
    done = subprocess.run([*command, json.dumps(options)], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        return 1
    voices = json.loads(done.stdout)
    if getattr(args, "json", False):
        print(json.dumps({"data": voices} if args.action == "list" else voices[0]))
    elif voices:
        print_table(voices, "id", "language", "register", "licence")
    if args.action != "list":
        print("Workers take the change when they next start.", file=sys.stderr)
    return 0
