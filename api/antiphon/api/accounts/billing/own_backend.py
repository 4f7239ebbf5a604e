"""A backend that a project brings. It serves all of its models, and its tokens cost nothing."""

import asyncio
from typing import Annotated, Any

import httpx2
from pydantic import AfterValidator, Field

from antiphon.api.accounts import audit
from antiphon.api.accounts.billing import account as accounts
from antiphon.api.accounts.billing.standing import lock_account
from antiphon.api.delegation.backend.client import BackendError
from antiphon.api.delegation.backend.routes import Route
from antiphon.api.delegation.tools.addresses import check_address
from antiphon.api.delegation.tools.requests import Url
from antiphon.api.delegation.tools.sender import Sender
from antiphon.api.protocol.base import Strict, refuse
from antiphon.api.store.database import Database
from antiphon.api.store.vault import KEY_VARIABLE, Vault


def _check_base(text: str) -> str:
    if "?" in text or "#" in text:
        refuse("invalid_value", "must be a base URL without a query, such as https://host/v1")
    # People often paste the endpoint itself.
    return str(httpx2.URL(text)).rstrip("/").removesuffix("/responses")


def _check_key(key: str) -> str:
    key = key.strip()
    if not (key.isascii() and key.isprintable()):
        refuse("invalid_value", "holds a character that cannot go in an HTTP header")
    return key


class SetBackend(Strict):
    """Both at once, so that a stored key can never be sent to a new address."""

    url: Annotated[Url, AfterValidator(_check_base)]
    key: Annotated[str, Field(max_length=4_096), AfterValidator(_check_key)] = ""


class OwnBackends:
    def __init__(self, database: Database, vault: Vault, sender: Sender) -> None:
        self._database, self._vault, self._sender = database, vault, sender

    def set(self, actor: str | None, project_id: str, fields: SetBackend | None) -> None:
        if fields:
            check_address(fields.url, self._sender.reach)
        with self._database.begin() as db:
            account = lock_account(db, project_id)
            if fields or account.backend_url:
                account.backend_url = fields.url if fields else None
                sealed = self._vault.seal(fields.key) if fields and fields.key else None
                account.sealed_backend_key = sealed
                kind = "backend.updated" if fields else "backend.deleted"
                audit.record(db, actor, kind, project_id, project_id, url=account.backend_url)

    def describe(self, project_id: str) -> dict[str, Any]:
        account = accounts.find(self._database, project_id)
        has_key = account.sealed_backend_key is not None
        return {"object": "backend", "url": account.backend_url, "has_key": has_key}

    async def route(self, project_id: str) -> Route | None:
        account = await asyncio.to_thread(accounts.find, self._database, project_id)
        if account.backend_url is None:
            return None
        sealed = account.sealed_backend_key
        if (key := self._vault.open(sealed) if sealed else "") is None:
            message = (
                f"The project's backend key was stored under another {KEY_VARIABLE}. Set it again."
            )
            raise BackendError("backend_not_configured", message)
        return Route((account.backend_url,), key or None, sender=self._sender)
