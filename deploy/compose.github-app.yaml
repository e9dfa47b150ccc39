# Mounts a GitHub App's private key from deploy/secrets/github-app.pem. Add it after compose.yaml:
# `docker compose --file deploy/compose.yaml --file deploy/compose.github-app.yaml up --detach`
# The bot runs as user 10001, who must be able to read the file. See docs/deploy.md.
services:
  web: &with-the-key
    secrets: [github-app.pem]
    environment:
      CI_BOT_GITHUB_PRIVATE_KEY_FILE: /run/secrets/github-app.pem
  worker: *with-the-key

secrets:
  github-app.pem:
    file: secrets/github-app.pem
