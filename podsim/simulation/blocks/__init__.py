"""Basic blocks: stretches of a program that the link model runs without waking each chip."""
