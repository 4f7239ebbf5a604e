"""Which backend serves which model name, as the environment says."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from antiphon.api.delegation.tools.sender import Sender

URL_VARIABLE = "ANTIPHON_BACKEND_URL"
KEY_VARIABLE = "ANTIPHON_BACKEND_KEY"
MODELS_VARIABLE = "ANTIPHON_BACKEND_MODELS"
TIMEOUT_VARIABLE = "ANTIPHON_BACKEND_TIMEOUT_S"
DEFAULT_TIMEOUT_S = 30


class RoutesError(ValueError):
    """A setting is wrong. The message names it, and holds no key."""


class _Mapping(msgspec.Struct, forbid_unknown_fields=True):
    url: str | None = None
    key: str | None = None
    model: str | None = None
    body: dict[str, Any] = {}


@dataclass(frozen=True)
class Route:
    """`replicas` are base URLs. `body` is added to each request.

    A project's own backend has a `sender`, which keeps to the addresses that a webhook may have.
    """

    replicas: tuple[str, ...]
    key: str | None = field(repr=False)
    model: str | None = None
    body: dict[str, Any] = field(default_factory=dict)
    sender: Sender | None = None


@dataclass(frozen=True)
class Routes:
    default: Route
    mapped: dict[str, Route]
    timeout_s: float = DEFAULT_TIMEOUT_S

    @classmethod
    def from_environment(cls) -> Self:
        url, key, models, timeout = (
            os.environ.get(name, "").strip()
            for name in (URL_VARIABLE, KEY_VARIABLE, MODELS_VARIABLE, TIMEOUT_VARIABLE)
        )
        default = Route(_replicas(url, URL_VARIABLE), _checked(key, KEY_VARIABLE))
        try:
            mappings = msgspec.json.decode(models or "{}", type=dict[str, str | _Mapping])
        except msgspec.DecodeError as error:
            raise RoutesError(f"{MODELS_VARIABLE} is not a valid map of models: {error}.") from None
        try:
            timeout_s = float(timeout or DEFAULT_TIMEOUT_S)
        except ValueError:
            timeout_s = 0
        if not 0 < timeout_s <= 3_600:
            raise RoutesError(f"{TIMEOUT_VARIABLE} must be a number of seconds, up to 3600.")
        mapped = {name: _route(mapping, default) for name, mapping in mappings.items()}
        return cls(default, mapped, timeout_s)

    def find(self, model: str) -> Route:
        """An exact name wins, and then the first pattern that fits."""
        fitting = (route for pattern, route in self.mapped.items() if fnmatchcase(model, pattern))
        return self.mapped.get(model) or next(fitting, self.default)


def host_of(url: str) -> str:
    """With the port, if it has one. Logs and kill switches know a backend by this."""
    return urlsplit(url).netloc.rpartition("@")[2].lower()


def _route(mapping: str | _Mapping, default: Route) -> Route:
    if isinstance(mapping, str):
        mapping = _Mapping(model=mapping)
    key = _checked(mapping.key or "", MODELS_VARIABLE)
    # The default backend's key goes to no other.
    if mapping.url:
        return Route(_replicas(mapping.url, MODELS_VARIABLE), key, mapping.model, mapping.body)
    return Route(default.replicas, key or default.key, mapping.model, mapping.body)


def _checked(key: str, variable: str) -> str | None:
    if not (key.isascii() and key.isprintable()):
        raise RoutesError(f"{variable} holds a key that cannot go in an HTTP header.")
    return key or None


def _replicas(urls: str, variable: str) -> tuple[str, ...]:
    replicas = tuple(url.rstrip("/") for url in urls.replace(",", " ").split())
    for url in replicas:
        try:
            parts = urlsplit(url)
            good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            good = False
        if not good or parts.query or parts.fragment:
            raise RoutesError(f"{variable} needs base URLs, such as http://127.0.0.1:8080/v1.")
    return replicas
