"""A real cluster. Nothing here is loaded unless a snapshot or a live dry run is asked for."""
