"""Whether Stripe is configured. This is apart from `payments`, which imports the library."""

import os
import re
from dataclasses import dataclass, field
from typing import Self

from antiphon.api.store.database import StoreError

KEY_VARIABLE = "ANTIPHON_STRIPE_KEY"
SECRET_VARIABLE = "ANTIPHON_STRIPE_WEBHOOK_SECRET"
URL_VARIABLE = "ANTIPHON_STRIPE_URL"
WEBHOOK_PATH = "/v1/billing/stripe/webhook"


@dataclass(frozen=True)
class StripeSettings:
    key: str = field(repr=False)
    webhook_secrets: tuple[str, ...] = field(default=(), repr=False)
    url: str | None = None

    @classmethod
    def from_environment(cls) -> Self | None:
        key, given, url = (
            os.environ.get(name, "").strip()
            for name in (KEY_VARIABLE, SECRET_VARIABLE, URL_VARIABLE)
        )
        if not key:
            return None
        if not re.fullmatch(r"[sr]k_[!-~]+", key):
            raise StoreError(f"{KEY_VARIABLE} takes a secret key, which starts with sk_ or rk_.")
        secrets = tuple(given.replace(",", " ").split())
        if not all(secret.startswith("whsec_") for secret in secrets):
            raise StoreError(f"{SECRET_VARIABLE} takes signing secrets, which start with whsec_.")
        if url and not url.startswith(("http://", "https://")):
            raise StoreError(f"{URL_VARIABLE} takes a URL, such as https://api.stripe.com.")
        return cls(key, secrets, url.rstrip("/") or None)
