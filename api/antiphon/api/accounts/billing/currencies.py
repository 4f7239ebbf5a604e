"""Amounts as people and Stripe write them."""

from decimal import Decimal

from antiphon.api.accounts.billing.pricing import MICROS

# Stripe counts these in whole units, and in thousandths. It counts all others in hundredths.
_WHOLE = "bif clp djf gnf jpy kmf krw mga pyg rwf vnd vuv xaf xof xpf"
_THOUSANDTHS = "bhd jod kwd omr tnd"


def micros_per_minor_unit(currency: str) -> int:
    return MICROS if currency in _WHOLE else 1_000 if currency in _THOUSANDTHS else 10_000


def written(micros: int) -> str:
    """With every digit that counts, and at least two."""
    whole, _, fraction = f"{Decimal(micros) / MICROS:f}".partition(".")
    return f"{whole}.{fraction:0<2}"
