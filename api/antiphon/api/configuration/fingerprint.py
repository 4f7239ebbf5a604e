"""A process's effective configuration, in a form that can be stored, compared and shown."""

import argparse
import hashlib
import json
import os
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any, Literal, NotRequired, TypedDict

from antiphon.api.configuration.declared import SETTINGS, Setting
from antiphon.api.configuration.environment import text_of
from antiphon.api.configuration.file import options_of

# These say who and where a process is, and not how it behaves.
_LOCAL_OPTIONS = {"id", "region", "host", "address", "advertise"}
_OF_WORKERS = {"--workers", "--capacity", "--engine-version"}
_URL = re.compile(r"(\w+://)(.*?)(?=,https?://|$)", re.DOTALL)
SECRET = "(secret)"


class Field(TypedDict):
    shown: str
    # Of the whole value, where `shown` hides some of it. It never leaves the database.
    digest: NotRequired[str]


type Fields = dict[str, Field]


class Difference(TypedDict):
    field: str
    expected: str | None
    actual: str | None


def option_texts(args: argparse.Namespace, parser: argparse.ArgumentParser) -> dict[str, str]:
    """The options that count, each under its flag."""
    values = {
        f"--{key.replace('_', '-')}": getattr(args, action.dest, None)
        for key, action in options_of(parser).items()
        if key not in _LOCAL_OPTIONS and not key.endswith("port")
    }
    return {flag: text for flag, value in values.items() if (text := option_text(value))}


def share_of(options: Mapping[str, str], worker_version: str | None) -> dict[str, str]:
    """`antiphon serve` has options for both roles. Without a version, these are its gateway's."""
    if worker_version is None:
        return {flag: text for flag, text in options.items() if flag not in _OF_WORKERS}
    own = {flag: options[flag] for flag in ("--models", "--capacity") if flag in options}
    return own | {"--engine-version": worker_version}


def option_text(value: Any) -> str:
    if type(value) in (list, tuple):
        return " ".join(map(option_text, value))
    return "" if value is None else str(value).removesuffix(".0" if type(value) is float else "")


def effective(setting: Setting, environment: Mapping[str, str] = os.environ) -> str:
    text = text_of(setting, environment) or setting.default
    return text and setting.kind(text)


def masked(setting: Setting, text: str) -> str:
    return SECRET if setting.secret and text else _URL.sub(_without_credentials, text)


def _without_credentials(url: re.Match[str]) -> str:
    scheme, rest = url.groups()
    # Either may be inside a secret that was not escaped.
    if "@" in rest and "?" in rest:
        return f"{scheme}***"
    return scheme + re.sub(r"(?s).*(?=@)|(?<=\?).+", "***", rest, count=1)


def take(
    role: Literal["gateway", "worker"],
    options: Mapping[str, str],
    salt: bytes,
    environment: Mapping[str, str] = os.environ,
) -> Fields:
    fields = {"release": Field(shown=version("antiphon"))}
    fields |= {flag: Field(shown=text) for flag, text in options.items()}
    for setting in SETTINGS.values():
        counts = setting.used_by in (role, "both") and not setting.local
        if counts and (text := effective(setting, environment)):
            field = fields[setting.variable] = Field(shown=masked(setting, text))
            if setting.secret or field["shown"] != text:
                # Slow and salted, so that a copy of the database does not give weak ones away.
                own_salt = salt + setting.name.encode()
                digest = hashlib.scrypt(os.fsencode(text), salt=own_salt, n=2**13, r=8, p=1)
                field["digest"] = digest[:16].hex()
    return fields


def fingerprint(role: str, fields: Fields) -> str:
    return hashlib.sha256(json.dumps([role, fields], sort_keys=True).encode()).hexdigest()[:12]


def shown(fields: Fields) -> dict[str, str]:
    return {name: fields[name]["shown"] for name in sorted(fields)}


def differences(expected: Fields, actual: Fields) -> list[Difference]:
    found, before, after = [], shown(expected), shown(actual)
    for name in sorted(expected | actual):
        if expected.get(name) != actual.get(name):
            was, now = before.get(name), after.get(name)
            if was == now:
                now = "(another secret)" if now == SECRET else f"{now} (other credentials)"
            found.append(Difference(field=name, expected=was, actual=now))
    return found
