"""From a program to traces."""
