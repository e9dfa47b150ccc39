"""The summary, threads, status and slash commands, for any forge."""
