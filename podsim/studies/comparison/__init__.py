"""Runs set against each other: `diff` for any two, and `compare` for one scenario on several networks."""
