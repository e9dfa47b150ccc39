"""Times ci-bot beside konflate: the same Gitea, pull requests and charts."""
