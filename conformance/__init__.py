"""Holds ci-bot's verdicts to what Flux's own controllers do. See docs/conformance.md."""
