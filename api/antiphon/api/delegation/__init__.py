"""Hands a caller's tasks to the client, to a backend model and to tools.

The modules here are a session's state machines, which run in media. All that may be slow is a job
(`jobs`), which api carries out with `backend` and `tools`.
"""
