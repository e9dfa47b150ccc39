"""Runs the rules on a change, and makes a report of what they find."""
