"""Kill switches, ramps between versions and shadow runs: what operators order, and the judging."""
