"""helm-controller's rules, and the real helm."""
