"""What receivers and workers share, all of it in Valkey. Every stored format has a version."""
