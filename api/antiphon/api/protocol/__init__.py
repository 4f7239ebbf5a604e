"""Wire events and session configuration. Nothing here does I/O."""
