"""All that uses the `stripe` library. Import it only once Stripe is known to be configured."""
