"""From kernels and collectives to a program. `section.py` is where a text starts."""
