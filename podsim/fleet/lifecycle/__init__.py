"""The simulation of slices: their hardware, their states, and what interrupts them."""
