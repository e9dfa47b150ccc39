"""`ci-bot setup`: from a forge and a repository to settings with which `ci-bot serve` works."""
