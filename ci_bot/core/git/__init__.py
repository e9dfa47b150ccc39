"""Commits as read-only trees; merges and line maps."""
