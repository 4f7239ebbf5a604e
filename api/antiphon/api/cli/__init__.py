"""The `antiphon` command. Each subcommand imports what is heavy only when it runs."""

import argparse
import sys

from antiphon.api.cli import (
    audit,
    bench,
    billing,
    config,
    doctor,
    drain,
    gateway,
    keys,
    migrate,
    playground,
    projects,
    rollout,
    serve,
    shadow,
    startup,
    status,
    switch,
    talk,
    voices,
    worker,
)
from antiphon.api.cli.errors import CommandError
from antiphon.api.configuration.environment import SettingsError

_COMMANDS = {
    "serve": (serve, "run the server and its workers"),
    "gateway": (gateway, "run a fleet's gateway, which takes calls"),
    "worker": (worker, "run a fleet's worker, which holds the models"),
    "migrate": (migrate, "bring the database's schema up to date"),
    "status": (status, "list the running server's processes"),
    "drain": (drain, "move a worker's calls to the others, and give it no new ones"),
    "switch": (switch, "switch an engine, worker, region, feature or backend off or on"),
    "rollout": (rollout, "pin an engine's version, or ramp to another"),
    "shadow": (shadow, "mirror calls to a candidate engine that nobody hears"),
    "projects": (projects, "manage projects, their settings and quotas"),
    "keys": (keys, "create, list, change, rotate and revoke API keys"),
    "billing": (billing, "manage plans and payments, and show usage"),
    "audit": (audit, "list the latest changes to projects and keys"),
    "playground": (playground, "print a link that opens the playground, signed in"),
    "talk": (talk, "hold a conversation from the terminal"),
    "voices": (voices, "install, list and remove voices"),
    "config": (config, "check settings, and compare running processes with known-good ones"),
    "doctor": (doctor, "check that this machine can serve, and ask each engine a question"),
    "bench": (bench, "measure an engine on this machine"),
}


def _parsers() -> tuple[argparse.ArgumentParser, startup.Parsers]:
    description = "A realtime, full-duplex voice API that speaks the GPT-Live protocol."
    parser = argparse.ArgumentParser("antiphon", description=description, suggest_on_error=True)
    startup.add_config_option(parser)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, summary) in _COMMANDS.items():
        own = commands.add_parser(name, help=summary, description=summary, suggest_on_error=True)
        module.add_arguments(own)
    return parser, commands.choices


def main() -> int:
    try:
        args = startup.read_arguments(_parsers)
        return int(_COMMANDS[args.command][0].run(args))
    except (CommandError, SettingsError, OSError) as error:
        print(f"antiphon: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
