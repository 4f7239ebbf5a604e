"""What usage costs under a plan, exactly and in integers."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from antiphon.api.conversation.journal import Spent
from antiphon.api.store.billing_tables import PlanRow

MICROS = 1_000_000
# A micro in so many parts divides by both a minute's seconds and a million tokens.
PARTS = 3_000_000


def voice_parts(plan: PlanRow | None, model: str, seconds: int) -> int:
    price = plan and _find(plan.voice_prices, model)
    return int(seconds * price["micros_per_minute"] * (PARTS // 60)) if price else 0


def backend_parts(plan: PlanRow | None, spent: Spent) -> int:
    if not (price := plan and _find(plan.backend_prices, spent.model)):
        return 0
    cost = (
        (spent.input_tokens - spent.cached_tokens) * price["input_micros_per_million"]
        + spent.cached_tokens * price["cached_micros_per_million"]
        + spent.output_tokens * price["output_micros_per_million"]
    )
    return int(cost * (PARTS // 1_000_000))


def _find(prices: Mapping[str, Any], model: str) -> Any:
    """An exact name wins, and then the longest pattern that fits."""
    fitting = [pattern for pattern in prices if fnmatchcase(model, pattern)]
    return prices.get(model) or prices.get(max(fitting, key=len, default=model))
