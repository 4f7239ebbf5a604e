"""Checks the ANTIPHON_* variables before a server starts."""

import os
import re
from collections.abc import Collection, Mapping

from antiphon.api.configuration.declared import PREFIX, SETTINGS, Setting
from antiphon.api.configuration.kinds import nearest

# Clients and tests often share a shell, or an environment file, with the server.
_OF_CLIENTS = re.compile(r"((BASE|API|WS)_)?URL|(CLIENT|TEST)_\w*")
# Kubernetes sets these in every pod, for each Service whose name starts with antiphon.
_OF_SERVICES = re.compile(r"(\w+_)?(SERVICE_(HOST|PORT\w*)|PORT_\d+_(TCP|UDP|SCTP)\w*)")
_SERVICE_ADDRESS = re.compile(r"(tcp|udp|sctp)://\S+:\d+")


class SettingsError(Exception):
    """One line for each fault. It names the setting, and holds none of its value."""


def drop_service_addresses() -> None:
    """Each Service also sets NAME_PORT=tcp://…, which could pass for a setting."""
    for name, text in list(os.environ.items()):
        if name.startswith(PREFIX) and name.endswith("_PORT") and _SERVICE_ADDRESS.fullmatch(text):
            del os.environ[name]


def text_of(setting: Setting, environment: Mapping[str, str] = os.environ) -> str:
    return environment.get(setting.variable, "").strip()


def unknown(options: Collection[str], environment: Mapping[str, str] = os.environ) -> list[str]:
    """`options` are the command's own, which people look for among the variables."""
    faults = []
    for variable in sorted(environment):
        name = variable.removeprefix(PREFIX)
        if not variable.upper().startswith(PREFIX) or not environment[variable].strip():
            continue
        if _OF_CLIENTS.fullmatch(name) or _OF_SERVICES.fullmatch(name):
            continue
        key = variable[len(PREFIX) :].lower()
        near = SETTINGS[nearest(key, SETTINGS) or key].variable
        if variable == near:
            continue
        option = f"the option --{key.replace('_', '-')}"
        faults.append(
            f"{variable} is not a setting. Did you mean {option if key in options else near}?"
        )
    return faults


def invalid(environment: Mapping[str, str] = os.environ) -> list[str]:
    faults = (fault(one, text_of(one, environment), one.variable) for one in SETTINGS.values())
    return list(filter(None, faults))


def fault(setting: Setting, text: str, called: str) -> str | None:
    if "\0" in text:
        return f"{called} holds a NUL character."
    try:
        if text:
            setting.kind(text)
    except ValueError as error:
        return f"{called} {error}" + ("" if str(error).endswith("?") else ".")
    return None
