"""A rendered object, what renders it, and why that can fail."""
