"""Slow and dead parts of a network, for a whole run or for a time."""
