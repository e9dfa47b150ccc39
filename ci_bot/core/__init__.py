"""What every other package speaks in: the model, YAML, settings, tools and git."""
