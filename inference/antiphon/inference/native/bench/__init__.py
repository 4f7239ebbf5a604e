"""`antiphon bench native`: step time and memory against the number of sessions."""
