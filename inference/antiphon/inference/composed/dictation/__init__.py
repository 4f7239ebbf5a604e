"""Taking down numbers, dates, spellings and addresses, and steering recognition to given terms."""
