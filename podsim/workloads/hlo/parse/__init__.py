"""From HLO text to instructions, their shapes and their groups."""
