"""Checks the service's set-up, and names the remedy for each fault. It writes to no forge."""
