"""From instructions to values: where they lie, which are fused, and what steers loops and branches."""
