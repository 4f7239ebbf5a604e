"""What both engines run on a GPU. Like the native model, it needs only Python 3.12 and torch."""
