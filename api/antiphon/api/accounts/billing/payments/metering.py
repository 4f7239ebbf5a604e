"""Sends one report to Stripe, as often as it takes, so that it counts once."""

import logging

from stripe import InvalidRequestError, StripeClient, StripeError

from antiphon.api.accounts.billing import reports
from antiphon.api.accounts.billing.payments.client import cause
from antiphon.api.outbox.queue import Result
from antiphon.api.store.database import Database

log = logging.getLogger(__name__)

# Stripe knows an identifier again for 24 hours. After that, a resend might count twice.
RESEND_S = 23 * 60 * 60


def send(database: Database, client: StripeClient, report_id: str, now_s: int) -> Result:
    report = reports.seal(database, report_id, now_s)
    assert report.first_sent_at
    result = Result("delivered")
    if report.settled_at:
        return result
    if now_s - report.first_sent_at > RESEND_S:
        result = Result("failed", "It is too late to send it again.")
    else:
        try:
            client.v1.billing.meter_events.create(
                {
                    "event_name": report.meter,
                    "identifier": report.id,
                    "timestamp": report.timestamp,
                    "payload": {
                        "stripe_customer_id": report.customer_id,
                        "value": str(report.amount_micros),
                    },
                }
            )
        except StripeError as error:
            if not _is_duplicate(error):
                log.warning("Cannot send %s yet: %s", report.id, cause(error))
                return Result("retry", cause(error), error.http_status)
    if result.outcome == "failed":
        log.error("Stripe never confirmed %s. Run: antiphon billing reconcile", report.id)
    reports.settle(database, report.id, now_s)
    return result


def _is_duplicate(error: StripeError) -> bool:
    """Stripe gives this error no code."""
    return isinstance(error, InvalidRequestError) and "already exists" in str(error)
