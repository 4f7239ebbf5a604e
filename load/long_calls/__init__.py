"""Benchmarks of calls that outlast their workers and their context."""
