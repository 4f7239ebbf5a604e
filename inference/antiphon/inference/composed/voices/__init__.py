"""The voices of a worker: installing them, loading them, and choosing one for a language."""
