"""How `auto` and `best` pick an algorithm: bounds, then estimates, then trials."""
