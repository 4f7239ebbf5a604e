"""Tool webhooks: functions that a project registers, and that the server calls over HTTP."""
