"""What must not be lost: written with its cause in one transaction, delivered at least once."""
