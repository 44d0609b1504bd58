"""From a plan to the operations of a step, and to its report."""
