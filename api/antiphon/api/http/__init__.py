"""The api process: REST, key checks, and passing WebSockets to media."""
