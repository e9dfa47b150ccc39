"""What Kubernetes accepts: its schemas, and a throw-away API server."""
