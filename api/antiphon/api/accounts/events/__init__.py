"""Event webhooks: what happened, told to the endpoints that a project has registered."""
