"""Reads a request as Stripe does, by the types that the library has from Stripe's own schema."""

import re
import typing
from functools import cache
from typing import get_args, get_origin, get_type_hints
from urllib.parse import parse_qsl

from typing_extensions import is_typeddict


class Refusal(Exception):
    def __init__(self, message, status=400, kind="invalid_request_error"):
        self.status, self.body = status, {"error": {"type": kind, "message": message}}


def read_form(text):
    """`a[0][b]=c` is {"a": [{"b": "c"}]}."""
    root = {}
    for name, value in parse_qsl(text, keep_blank_values=True):
        *path, last = re.findall(r"[^][]+", name)
        place = root
        for step in path:
            place = place.setdefault(step, {})
        place[last] = value
    return _with_lists(root)


def check(value, kind, name="request"):
    """Refuses an unknown parameter or a missing one, at any depth."""
    if is_typeddict(kind) and isinstance(value, dict):
        fields, required = _fields(kind)
        if unknown := value.keys() - fields.keys():
            raise Refusal(f"Received unknown parameter: {name}[{min(unknown)}]")
        if missing := required - value.keys():
            raise Refusal(f"Missing required param: {name}[{min(missing)}].")
        for field, inner in value.items():
            check(inner, fields[field], f"{name}[{field}]")
    elif get_origin(kind) is list:
        for inner in value:
            check(inner, get_args(kind)[0], name)
    elif isinstance(value, dict):
        for member in filter(is_typeddict, get_args(kind)):
            check(value, member, name)


@cache
def _fields(kind):
    return get_type_hints(
        kind, localns=vars(typing) | {"StripeContext": object}
    ), kind.__required_keys__


def _with_lists(value):
    if not isinstance(value, dict):
        return value
    inner = {name: _with_lists(one) for name, one in value.items()}
    return list(inner.values()) if inner and all(map(str.isdecimal, inner)) else inner
