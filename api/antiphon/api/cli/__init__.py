"""The `antiphon` command. Each subcommand imports what is heavy only when it runs."""

import argparse
import sys

from antiphon.api.cli import (
    audit,
    bench,
    billing,
    doctor,
    drain,
    keys,
    playground,
    projects,
    serve,
    status,
    talk,
)
from antiphon.api.cli.errors import CommandError

_COMMANDS = {
    "serve": (serve, "run the server and its workers"),
    "status": (status, "list the running server's processes"),
    "drain": (drain, "move a worker's calls to the others, and give it no new ones"),
    "projects": (projects, "manage projects, their settings and quotas"),
    "keys": (keys, "create, list, change, rotate and revoke API keys"),
    "billing": (billing, "manage plans and payments, and show usage"),
    "audit": (audit, "list the latest changes to projects and keys"),
    "playground": (playground, "print a link that opens the playground, signed in"),
    "talk": (talk, "hold a conversation from the terminal"),
    "doctor": (doctor, "check that this machine can serve, and ask each engine a question"),
    "bench": (bench, "measure an engine on this machine"),
}


def main() -> int:
    description = "A realtime, full-duplex voice API that speaks the GPT-Live protocol."
    parser = argparse.ArgumentParser(prog="antiphon", description=description)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args()
    try:
        return int(_COMMANDS[args.command][0].run(args))
    except (CommandError, OSError) as error:
        print(f"antiphon: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
