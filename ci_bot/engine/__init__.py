"""Finds the clusters, walks and builds them on both sides, and traces each field to its line."""
