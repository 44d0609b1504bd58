"""What lookups and dense layers ask of a chip or host, and how long that takes."""
