"""A throw-away Kubernetes API server that says what a cluster would refuse."""
