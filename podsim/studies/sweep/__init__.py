"""Sweeps: a scenario run over a grid of values."""
