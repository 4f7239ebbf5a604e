"""Posts one event to one endpoint, signed afresh for each attempt."""

import asyncio
import time
from typing import Any

import msgspec
from sqlalchemy import select
from sqlalchemy.orm import Session

from antiphon.api.accounts.events.announce import Event
from antiphon.api.delegation.tools.addresses import ALLOW_VARIABLE
from antiphon.api.delegation.tools.delivery import retry_after_s, signed_headers
from antiphon.api.delegation.tools.sender import Broken, NotAllowed, NotSent, Sender
from antiphon.api.outbox.queue import Result
from antiphon.api.store.account_tables import EndpointRow, OutboxRow
from antiphon.api.store.database import Database
from antiphon.api.store.record_tables import MessageRow
from antiphon.api.store.signers import signing_secrets
from antiphon.api.store.tables import SessionRow
from antiphon.api.store.vault import KEY_VARIABLE, Vault

# How many requests one endpoint gets at a time from each gateway.
AT_ONCE = 8


class Poster:
    def __init__(self, database: Database, vault: Vault, sender: Sender) -> None:
        self._database, self._vault, self._sender = database, vault, sender

    async def send(self, row: OutboxRow) -> Result:
        return await self.post(row.lane, row.id, row.payload)

    async def post(self, endpoint_id: str, webhook_id: str, event: Event) -> Result:
        endpoint, event = await asyncio.to_thread(self._prepare, endpoint_id, event)
        if endpoint is None:
            return Result("failed", "The endpoint was deleted.")
        if not (secrets := signing_secrets(endpoint, self._vault, time.time())):
            return Result("retry", f"This server's {KEY_VARIABLE} does not open the secret.")
        body = msgspec.json.encode(event)
        headers = signed_headers(webhook_id, body, secrets)
        try:
            reply = await self._sender.post(endpoint.url, headers, body)
        except NotAllowed:
            return Result("retry", f"The address is neither public nor in {ALLOW_VARIABLE}.")
        except NotSent as error:
            return Result("retry", f"The endpoint was not reached: {error}.")
        except Broken:
            return Result("retry", "The connection broke.")
        if 200 <= (status := reply.status) < 300:
            return Result("delivered", http_status=status)
        # 410 is how Standard Webhooks has a receiver say that it wants no more.
        cause = f"The answer was HTTP {status}."
        return Result("failed" if status == 410 else "retry", cause, status, retry_after_s(reply))

    def _prepare(self, endpoint_id: str, event: Event) -> tuple[EndpointRow | None, Event]:
        with self._database() as db:
            data = _texts(db, event["type"], event["data"]) | event["data"]
            return db.get(EndpointRow, endpoint_id), event | {"data": data}


def _texts(db: Session, kind: str, data: dict[str, Any]) -> dict[str, Any]:
    """Read at each attempt, so that what has been deleted is never sent again."""
    if "session_id" not in data:
        return {}
    session = db.get(SessionRow, data["session_id"])
    metadata = session.settings.get("antiphon", {}).get("metadata") if session else None
    texts = {"app" if kind == "live.transport.connected" else "metadata": metadata}
    if "message_id" in data:
        which = {"session_id": data["session_id"], "id": data["message_id"]}
        texts["text"] = db.scalar(select(MessageRow.text).filter_by(**which))
    return texts
