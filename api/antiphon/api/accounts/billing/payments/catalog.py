"""What must exist in the Stripe account. Each function finds it, or else makes it."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from stripe import StripeClient
from stripe.billing import Meter

from antiphon.api.accounts.billing.currencies import micros_per_minor_unit
from antiphon.api.accounts.billing.reports import METERS
from antiphon.api.store.billing_tables import PlanRow

# The metadata by which a fee's price names its plan.
PLAN_TAG = "antiphon_plan"
EVENTS = (
    "checkout.session.completed",
    "customer.subscription.created",
    "customer.subscription.deleted",
    "customer.subscription.paused",
    "customer.subscription.resumed",
    "customer.subscription.updated",
    "invoice.paid",
    "invoice.payment_failed",
)
THIN_EVENTS = ("v1.billing.meter.error_report_triggered", "v1.billing.meter.no_meter_found")
_TITLES = {METERS["voice"]: "Voice", METERS["backend"]: "Backend tokens"}


def set_up(client: StripeClient, plans: Sequence[PlanRow], url: str | None) -> dict[str, Any]:
    return {
        "meters": meters(client),
        "usage_prices": usage_prices(client, plans[0].currency) if plans else [],
        "plans": {plan.id: fee_price(client, plan) for plan in plans},
        "portal": portal(client),
        # Last, so that no later failure can lose the secrets.
        "webhook_secrets": destinations(client, url) if url else [],
    }


def find_meters(client: StripeClient, status: Literal["active", "inactive"]) -> list[Meter]:
    listed = client.v1.billing.meters.list({"status": status, "limit": 100}).auto_paging_iter()
    return [meter for meter in listed if meter.event_name in _TITLES]


def meters(client: StripeClient) -> dict[str, str]:
    found = {meter.event_name: meter.id for meter in find_meters(client, "active")}
    for name, title in _TITLES.items():
        if name not in found:
            found[name] = client.v1.billing.meters.create(
                {
                    "display_name": f"Antiphon: {title}",
                    "event_name": name,
                    "default_aggregation": {"formula": "sum"},
                    "customer_mapping": {
                        "type": "by_id",
                        "event_payload_key": "stripe_customer_id",
                    },
                    "value_settings": {"event_payload_key": "value"},
                }
            ).id
    return found


def usage_prices(client: StripeClient, currency: str) -> list[str]:
    one_micro = 1 / Decimal(micros_per_minor_unit(currency))
    return [
        _price(
            client,
            f"antiphon_usage_{meter_id}_{currency}",
            currency=currency,
            unit_amount_decimal=one_micro,
            recurring={"interval": "month", "usage_type": "metered", "meter": meter_id},
            product_data={"name": _TITLES[name], "unit_label": f"micro-{currency.upper()}"},
        )
        for name, meter_id in sorted(meters(client).items(), reverse=True)
    ]


def fee_price(client: StripeClient, plan: PlanRow) -> str:
    """A price cannot change, so a new fee gets a new one, and subscribers keep theirs."""
    return _price(
        client,
        f"antiphon_plan_{plan.id}_{plan.currency}_{plan.monthly_fee_micros}",
        currency=plan.currency,
        unit_amount=plan.monthly_fee_micros // micros_per_minor_unit(plan.currency),
        recurring={"interval": "month"},
        product_data={"name": f"Plan: {plan.id}"},
        metadata={PLAN_TAG: plan.id},
    )


def portal(client: StripeClient) -> str:
    configurations = client.v1.billing_portal.configurations
    for one in configurations.list({"active": True, "limit": 100}).auto_paging_iter():
        if one.metadata and "antiphon" in one.metadata:
            return one.id
    return configurations.create(
        {
            "metadata": {"antiphon": "portal"},
            "features": {
                "invoice_history": {"enabled": True},
                "payment_method_update": {"enabled": True},
                # At the period's end, so that its usage is still invoiced.
                "subscription_cancel": {"enabled": True, "mode": "at_period_end"},
            },
        }
    ).id


def destinations(client: StripeClient, url: str) -> list[str]:
    """Returns the signing secrets of those that are new. Stripe shows each only once."""
    service, secrets = client.v2.core.event_destinations, []
    found = {
        one.event_payload
        for one in service.list({"include": ["webhook_endpoint.url"]}).auto_paging_iter()
        if one.webhook_endpoint and one.webhook_endpoint.url == url
    }
    for payload, events in ("snapshot", EVENTS), ("thin", THIN_EVENTS):
        if payload not in found:
            fields: Any = {
                "name": f"Antiphon ({payload} events)",
                "type": "webhook_endpoint",
                "event_payload": payload,
                "enabled_events": list(events),
                "webhook_endpoint": {"url": url},
                "include": ["webhook_endpoint.signing_secret"],
            }
            made = service.create(fields).webhook_endpoint
            assert made and made.signing_secret
            secrets.append(made.signing_secret)
    return secrets


def _price(client: StripeClient, lookup_key: str, **fields: Any) -> str:
    if found := client.v1.prices.list({"lookup_keys": [lookup_key], "active": True}).data:
        return found[0].id
    # An archived price may still hold the key.
    params: Any = fields | {"lookup_key": lookup_key, "transfer_lookup_key": True}
    return client.v1.prices.create(params).id
