"""Lets a session outlive its connection, and its media process."""
