"""Settings: app.yaml for the service, .ci-bot.yaml for a repository."""
