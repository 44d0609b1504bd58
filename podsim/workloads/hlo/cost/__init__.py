"""What each kernel asks of a chip."""
