"""How well and how soon messages are built from overlapping speech."""
