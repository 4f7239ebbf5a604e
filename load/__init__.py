"""Benchmarks, and the scripted caller that they share with the tests."""
