"""Moderation, blocks and erasure: the part that runs in api. Media's is in media/safety/."""
