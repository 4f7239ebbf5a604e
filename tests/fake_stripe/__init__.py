"""A Stripe account on loopback that keeps state, for the real `stripe` library to talk to."""

from tests.fake_stripe.account import KEY
from tests.fake_stripe.server import FakeStripe, running_stripe

__all__ = ["KEY", "FakeStripe", "running_stripe"]
