"""Replaces a call's older history with a summary, before the engine's context fills."""
