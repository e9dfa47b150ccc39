"""Would the cluster accept an object? Asks the schemas, then a real API server."""
