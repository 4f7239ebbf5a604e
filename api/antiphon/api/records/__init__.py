"""What is kept of sessions: storing it, finding it, exporting it and erasing it."""
