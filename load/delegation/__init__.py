"""The delegation benchmark: `python -m load.delegation`."""
