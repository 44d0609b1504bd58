"""Measurements of real TPUs, podsim's error on them, and fitting a chip to them."""
