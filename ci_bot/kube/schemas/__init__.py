"""What Kubernetes and Flux accept, as far as schemas can tell."""
