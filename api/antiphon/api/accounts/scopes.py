"""What a project's key may do. A key without a list of scopes may do everything."""

from collections.abc import Collection
from typing import Literal, get_args

type Scope = Literal[
    "calls",
    "records:read",
    "records:write",
    "tools:read",
    "tools:write",
    "webhooks:read",
    "webhooks:write",
    "billing:read",
    "billing:write",
    "project:read",
    "project:write",
]
SCOPES: tuple[Scope, ...] = get_args(Scope.__value__)


def allows(granted: Collection[str] | None, needed: Scope | None) -> bool:
    """Writing includes reading. What names no scope is for keys without a list."""
    if granted is None:
        return True
    return needed is not None and (needed in granted or needed.replace("read", "write") in granted)
