"""From matched nodes to a program."""
