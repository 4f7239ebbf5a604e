"""Plans, the ledger, and payments through Stripe."""
