"""Settings: which there are, where they come from, their checks and their fingerprint."""
