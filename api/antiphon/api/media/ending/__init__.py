"""Ending a call from our side: a hang-up after the goodbye, or after a long silence."""
