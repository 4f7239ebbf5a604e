"""Gets one call to its tool: signed afresh for each attempt, and repeated only if that is safe."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from standardwebhooks import Webhook

from antiphon.api.delegation.tools import limits, outcomes
from antiphon.api.delegation.tools.interface import Outcome, ToolCall
from antiphon.api.delegation.tools.sender import Broken, NotAllowed, NotSent, Reply, Sender
from antiphon.api.store.tables import ToolCallRow, ToolRow

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def is_repeatable(tool: ToolRow) -> bool:
    return tool.idempotent or tool.read_only


def event_body(row: ToolCallRow, call: ToolCall, arguments: dict[str, Any]) -> bytes:
    """In the envelope of OpenAI's webhooks. What the model wrote stays under `arguments`."""
    data = {
        "tool_id": row.tool_id,
        "name": row.name,
        "arguments": arguments,
        "session_id": call.session_id,
        "delegation_id": call.delegation_id,
        "metadata": call.metadata,
    }
    head = {"id": row.id, "object": "event", "type": "antiphon.tool.call"}
    return msgspec.json.encode(head | {"created_at": row.created_unix_ms // 1000, "data": data})


def signed_headers(webhook_id: str, body: bytes, secrets: Sequence[str]) -> dict[str, str]:
    now = datetime.now(UTC)
    return {
        "Content-Type": "application/json",
        "Accept": "application/json",
        "User-Agent": "Antiphon",
        "webhook-id": webhook_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(Webhook(one).sign(webhook_id, now, body) for one in secrets),
    }


async def deliver(
    sender: Sender, tool: ToolRow, row: ToolCallRow, body: bytes, secrets: Sequence[str]
) -> Outcome | None:
    """None if the tool will post its result later. Counts the attempts in `row`."""
    delays_s = list(limits.RETRY_DELAYS_S if is_repeatable(tool) else ())
    loop, arrived = asyncio.get_running_loop(), None
    deadline_s = loop.time() + row.deadline_unix_ms / 1000 - time.time()
    while True:
        row.attempts += 1
        asked_s = 0.0
        try:
            async with asyncio.timeout_at(deadline_s):
                reply = await sender.post(tool.url, signed_headers(row.id, body, secrets), body)
        except TimeoutError:
            return outcomes.TIMED_OUT
        except NotAllowed:
            return arrived or outcomes.NOT_ALLOWED
        except NotSent as error:
            # "Not called" would be untrue if an earlier attempt got through.
            outcome = arrived or outcomes.not_called("connection_failed", str(error))
        except Broken:
            outcome = arrived = outcomes.BROKEN
        else:
            row.http_status = reply.status
            if reply.status == 202:
                return None
            outcome = arrived = outcomes.of_reply(reply)
            if reply.status not in _PASSING_STATUSES:
                return outcome
            asked_s = retry_after_s(reply)
        if not delays_s or loop.time() + (wait_s := max(delays_s.pop(0), asked_s)) >= deadline_s:
            return outcome
        await asyncio.sleep(wait_s)


def retry_after_s(reply: Reply) -> float:
    value = reply.headers.get("retry-after", "")
    return float(value) if value.isascii() and value.isdigit() else 0
