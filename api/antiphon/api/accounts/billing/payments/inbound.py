"""Stripe's events. One only says where to look, and nothing in it is taken for the truth."""

import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import delete
from stripe import SignatureVerificationError, StripeClient, Webhook, WebhookSignature

from antiphon.api.accounts.billing.payments.catalog import EVENTS, THIN_EVENTS
from antiphon.api.accounts.billing.payments.subscriptions import Subscriptions
from antiphon.api.accounts.billing.periods import DAY_S
from antiphon.api.accounts.billing.stripe_settings import SECRET_VARIABLE
from antiphon.api.protocol.errors import ProtocolError
from antiphon.api.store.billing_tables import StripeEvent
from antiphon.api.store.database import Database, upsert

log = logging.getLogger(__name__)

# Stripe can resend an event for 30 days.
KEPT_S = 35 * DAY_S
HEADER = "Stripe-Signature"


def verify(body: bytes, signature: str | None, secrets: Sequence[str]) -> dict[str, Any]:
    if not any(_is_signed(body, signature, secret) for secret in secrets):
        message = f"The signature is missing, too old, or made with none of {SECRET_VARIABLE}."
        raise ProtocolError("invalid_value", message, HEADER)
    with suppress(ValueError):
        match event := json.loads(body):
            case {"id": str(event_id), "type": str()} if len(event_id) <= 128:
                return dict(event)
    raise ProtocolError("invalid_json", "The body is not a Stripe event.")


def handle(database: Database, client: StripeClient, event: dict[str, Any], now_s: int) -> None:
    """If this raises, Stripe sends the event again."""
    if event["type"] not in (*EVENTS, *THIN_EVENTS):
        return
    with database() as db:
        if db.get(StripeEvent, event["id"]):
            return
    complaint = None
    if event["type"] in THIN_EVENTS:
        full: Any = client.v2.core.events.retrieve(event["id"])
        codes = ", ".join(one.code for one in full.data.reason.error_types)
        complaint = f"{full.data.developer_message_summary} ({codes})"
        log.error("Stripe rejected usage: %s. Run: antiphon billing reconcile", complaint)
    match event:
        case {"data": {"object": {"customer": str(customer_id)}}}:
            Subscriptions(database, client).refresh(customer_id)
    seen = {"id": event["id"], "type": event["type"], "complaint": complaint, "received_at": now_s}
    with database.begin() as db:
        db.execute(upsert(db, StripeEvent).values(seen).on_conflict_do_nothing())
        db.execute(delete(StripeEvent).where(StripeEvent.received_at < now_s - KEPT_S))


def _is_signed(body: bytes, signature: str | None, secret: str) -> bool:
    try:
        WebhookSignature.verify_header(body, signature, secret, Webhook.DEFAULT_TOLERANCE)
    # The library raises the last two for a body or a header that is not its kind of text.
    except SignatureVerificationError, UnicodeError, TypeError:
        return False
    return True
