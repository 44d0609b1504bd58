"""The chips of a collective, and how they lie in the network."""
