"""A client of Stripe's API. Its calls block."""

from collections.abc import Mapping
from typing import Any, override

import stripe

from antiphon.api.accounts.billing.stripe_settings import KEY_VARIABLE, StripeSettings

# With one retry, this stays within the outbox's time for an attempt.
TIMEOUT_S = 6
stripe.enable_telemetry = False


class _Discreet(stripe.RequestsClient):
    """Even without telemetry, the library's headers describe the programs on this machine."""

    @override
    def request(  # type: ignore[override]
        self, method: str, url: str, headers: Mapping[str, str] | None, post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        sent = dict(headers or {})
        del sent["X-Stripe-Client-User-Agent"]
        sent["User-Agent"] = " ".join(sent["User-Agent"].split()[:2])
        return super().request(method, url, sent, post_data)


def connect(settings: StripeSettings, retries: int = 1) -> stripe.StripeClient:
    url = settings.url
    return stripe.StripeClient(
        settings.key,
        base_addresses=url and dict.fromkeys(("api", "connect", "files", "meter_events"), url),  # type: ignore[arg-type]
        max_network_retries=retries,
        http_client=_Discreet(timeout=TIMEOUT_S),
    )


def cause(error: stripe.StripeError) -> str:
    """One line that holds no key."""
    if isinstance(error, stripe.AuthenticationError | stripe.PermissionError):
        return f"Stripe refused the key (HTTP {error.http_status}). Check {KEY_VARIABLE}."
    if isinstance(error, stripe.APIConnectionError):
        return "Stripe cannot be reached."
    said = (error.user_message or "").partition("\n")[0][:300]
    return f"Stripe answered HTTP {error.http_status}: {said}"
