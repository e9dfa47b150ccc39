"""Flask: verify, enqueue, answer."""
