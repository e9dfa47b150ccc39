"""One kustomize build: what it reads, running it, and its output."""
