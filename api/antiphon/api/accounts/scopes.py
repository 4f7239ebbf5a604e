"""What a project's key may do. A key without a list of scopes may do everything."""

from collections.abc import Collection
from typing import Literal, get_args

from antiphon.api.protocol.errors import ProtocolError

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


def check(granted: Collection[str] | None, needed: Scope | None) -> None:
    """Writing includes reading. What names no scope is for keys without a list."""
    if granted is None:
        return
    if needed is None:
        raise ProtocolError("insufficient_permissions", "This needs a key with every scope.")
    if needed not in granted and needed.replace(":read", ":write") not in granted:
        raise ProtocolError("insufficient_permissions", f"The API key lacks the scope '{needed}'.")
