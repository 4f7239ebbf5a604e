"""api's side of delegation: the backends, and the jobs that media sends for them."""
