"""The link between media and a worker: the only part of `inference` that `api` may import."""
