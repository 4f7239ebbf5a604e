"""Media's side of kill switches, ramps and shadow runs."""
