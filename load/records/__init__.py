"""Records and billing under load and under faults."""
