"""Object changes, grouped across clusters, with Secrets masked."""
