"""The bodies of requests about payment."""

from antiphon.api.delegation.tools.requests import Url
from antiphon.api.protocol.base import Name, Strict


class ChoosePlan(Strict):
    plan: Name


class Checkout(ChoosePlan):
    success_url: Url
    cancel_url: Url | None = None


class Portal(Strict):
    return_url: Url | None = None
