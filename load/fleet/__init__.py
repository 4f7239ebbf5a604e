"""What restarts and faults do to a fleet's calls, and what placement costs."""
