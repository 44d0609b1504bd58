"""Choosing a layout: what there is to choose, and how long each choice is likely to take."""
