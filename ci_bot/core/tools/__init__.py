"""The pinned programs, and the one confined way to run them."""
