"""Joins the command line, the environment and the configuration file, which win in that order."""

import argparse
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from antiphon.api.configuration import environment, exposure
from antiphon.api.configuration.declared import SETTINGS
from antiphon.api.configuration.environment import SettingsError
from antiphon.api.configuration.file import ConfigurationFile, options_of
from antiphon.api.configuration.fingerprint import option_texts
from antiphon.api.configuration.kinds import nearest

type Parsers = Mapping[str, argparse.ArgumentParser]

# The commands that have a table in the file.
SERVERS = "serve", "gateway", "worker"
_CHECKED = *SERVERS, "migrate", "doctor"
_SPEAK_HTTP = "serve", "gateway", "doctor"


def add_config_option(parser: argparse.ArgumentParser) -> None:
    summary = "a TOML file of settings, for any command (default: ANTIPHON_CONFIG)"
    parser.add_argument("--config", metavar="FILE", help=summary)


def read_arguments(
    build: Callable[[], tuple[argparse.ArgumentParser, Parsers]],
) -> argparse.Namespace:
    """`build` gives the parser and each command's own. It runs once the environment is complete."""
    environment.drop_service_addresses()
    file, words = _open_file(sys.argv[1:])
    faults = file.fill_environment() if file else []
    parser, commands = build()
    servers = {name: commands[name] for name in SERVERS}
    if file:
        faults += file.fill_options(servers)
    if file and not faults:
        faults += file.fill_table("serve", commands["doctor"])
    stop_at(faults)
    args = parse(parser, words, commands)
    command = commands[args.command]
    args.config_file, args.server_parsers = file, servers
    if args.command in _CHECKED:
        check(args.command, args, options_of(command))
        args.options_in_effect = option_texts(args, command)
    elif args.command != "config":
        _warn(*environment.unknown(()))
    return args


def parse(
    parser: argparse.ArgumentParser, words: list[str], commands: Parsers | None = None
) -> argparse.Namespace:
    """As `parse_args`, which does not suggest the nearest option."""
    args, strays = parser.parse_known_args(words)
    if strays:
        parser = commands[args.command] if commands else parser
        flags = [f"--{key.replace('_', '-')}" for key in (*options_of(parser), "config")]
        near = nearest(strays[0].partition("=")[0], flags, 0.6)
        hint = f". Did you mean {near}?" if near else ""
        parser.error(f"unrecognized arguments: {' '.join(strays)}{hint}")
    return args


def check(command: str, args: argparse.Namespace, options: Mapping[str, object]) -> None:
    """What every start of `command` must pass."""
    faults: list[str | None] = [*environment.invalid(), *environment.unknown(options)]
    if command in _SPEAK_HTTP:
        faults.append(exposure.fault(args.host))
        _warn(exposure.warning(args.host))
    stop_at(list(filter(None, faults)))


def stop_at(faults: list[str]) -> None:
    if faults:
        raise SettingsError("\nantiphon: ".join(faults))


def _open_file(words: list[str]) -> tuple[ConfigurationFile | None, list[str]]:
    """The option may stand anywhere, so it is taken out before the rest is read."""
    add_config_option(
        early := argparse.ArgumentParser("antiphon", add_help=False, allow_abbrev=False)
    )
    found, rest = early.parse_known_args(words)
    if not (name := found.config or environment.text_of(SETTINGS["config"])):
        return None, words
    file = ConfigurationFile(Path(name))
    os.environ[SETTINGS["config"].variable] = str(file.path)
    return file, rest


def _warn(*lines: str | None) -> None:
    for line in filter(None, lines):
        print(f"antiphon: warning: {line}", file=sys.stderr)
