"""Finds the clusters of a repository from its files."""
