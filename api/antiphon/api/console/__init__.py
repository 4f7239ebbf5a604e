"""The pages that the server brings with it."""
