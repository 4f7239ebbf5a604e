"""The configuration file: TOML, with the settings at the top and a table for each command."""

import argparse
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from antiphon.api.configuration import environment
from antiphon.api.configuration.declared import SETTINGS, Setting
from antiphon.api.configuration.environment import SettingsError
from antiphon.api.configuration.kinds import nearest

_KEYS = [name for name in SETTINGS if name != "config"]
_FOLDERS = "data_dir", "model_dir", "recordings"


class ConfigurationFile:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        try:
            data = self.path.read_bytes()
            # Windows programs write UTF-8 with a mark in front, or UTF-16.
            self._document = tomllib.loads(data.decode(json.detect_encoding(data)))
        except OSError as error:
            raise SettingsError(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise SettingsError(f"{self.path} is not Unicode text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise SettingsError(f"{self.path} is not valid TOML: {error}.") from None
        # The settings that it gave, because the environment did not.
        self.applied: set[str] = set()

    def fill_environment(self) -> list[str]:
        """Child processes inherit the settings this way. Returns the faults."""
        faults = []
        for key, value in self._document.items():
            if key not in _KEYS:
                continue
            text = self._text(setting := SETTINGS[key], value)
            if isinstance(value, bool) and setting.kind is str:
                # Or `api_key = false` would make a key of that word.
                faults.append(f"{self.path}: {key} must be in quotes. To unset it, leave it out.")
            elif fault := environment.fault(setting, text, f"{self.path}: {key}"):
                faults.append(fault)
            elif text and not environment.text_of(setting):
                # As bytes, since the locale may be unable to spell it.
                os.environb[setting.variable.encode()] = text.encode(errors="surrogateescape")
                self.applied.add(key)
        return faults

    def fill_options(self, parsers: Mapping[str, argparse.ArgumentParser]) -> list[str]:
        """`parsers` are those of the commands that have a table. Returns the faults."""
        names = {name: name for name in _KEYS} | {table: f"[{table}]" for table in parsers}
        for table, parser in parsers.items():
            names = {key: f"{key} under [{table}]" for key in options_of(parser)} | names
        faults = [
            self._stray(key, names[nearest(key.lower().removeprefix("antiphon_"), names) or key])
            for key in self._document
            if key not in _KEYS and key not in parsers
        ]
        for table, parser in parsers.items():
            faults += self.fill_table(table, parser)
        return faults

    def fill_table(self, table: str, parser: argparse.ArgumentParser) -> Iterator[str]:
        """Makes a table's values the defaults of a command's options. Yields the faults."""
        given, actions = self._document.get(table, {}), options_of(parser)
        if not isinstance(given, dict):
            yield f"{self.path}: {table} must be a table, under the line [{table}]."
            return
        for key, value in given.items():
            if action := actions.get(key):
                try:
                    action.default, action.required = _option(action, value), False
                except (argparse.ArgumentTypeError, ValueError) as error:
                    yield f"{self.path}: {table}.{key}: {str(error).rstrip('.?')}."
            elif key in _KEYS:
                yield f"{self.path}: {key} belongs at the top of the file, above [{table}]."
            else:
                near = nearest(key.lower(), [*actions, *_KEYS])
                yield self._stray(f"{table}.{key}", near)

    def _stray(self, key: str, near: str | None) -> str:
        return f"{self.path}: {key} is not a setting. Did you mean {near}?"

    def _text(self, setting: Setting, value: Any) -> str:
        text = _as_text(value)
        if setting.name in _FOLDERS and text and "://" not in text:
            # So that every command finds the same folder, wherever it is run.
            return str(self.path.parent / Path(text).expanduser())
        return text


def options_of(parser: argparse.ArgumentParser) -> Mapping[str, argparse.Action]:
    """By their keys in the file: --udp-port is udp_port."""
    return {
        action.option_strings[-1].lstrip("-").replace("-", "_"): action
        for action in parser._actions
        if action.option_strings and action.dest != "help"
    }


def _as_text(value: Any) -> str:
    match value:
        case list():
            return ",".join(map(_as_text, value))
        case bool() | dict():
            return json.dumps(value, default=str)
        case _:
            return str(value).strip()


def _option(action: argparse.Action, value: Any) -> Any:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError("must be true or false")
        return action.const if value else action.default
    if action.nargs not in ("+", "*"):
        return _single(action, value)
    if value == [] and action.nargs == "+" and action.default:
        raise ValueError("must not be empty")
    return [_single(action, one) for one in (value if isinstance(value, list) else [value])]


def _single(action: argparse.Action, value: Any) -> Any:
    if isinstance(value, bool | list | dict):
        raise ValueError("must be one number or string")
    text = _as_text(value)
    try:
        read = action.type(text) if callable(action.type) else text
    except ValueError:
        raise ValueError(f"cannot be '{text}'") from None
    if action.choices and read not in action.choices:
        near = nearest(text, map(str, action.choices))
        raise ValueError(f"cannot be '{text}'. The nearest choice is {near}")
    return read
