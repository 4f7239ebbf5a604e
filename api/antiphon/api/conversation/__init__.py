"""What was said in a session: its journal, and the transcript that the client sees."""
