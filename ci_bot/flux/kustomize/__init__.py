"""What kustomize reads and does for a Kustomization, worked out without running it."""
