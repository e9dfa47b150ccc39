"""All that one cluster will have, on one side of a change."""
