"""What a running session does for safety: its opening notice, and its moderation."""
