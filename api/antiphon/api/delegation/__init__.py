"""Work that the voice hands to a backend model and to tools."""
