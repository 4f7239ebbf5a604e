"""Which language a call is in, and what follows from that."""
