"""Benchmarks of several gateways and workers."""
