"""Renders the charts of a cluster's HelmReleases."""
