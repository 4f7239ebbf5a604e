"""The media process: it owns each live session, its socket and the 20 ms clock."""
