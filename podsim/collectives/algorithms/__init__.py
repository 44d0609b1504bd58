"""The builders of schedules. `catalogue.py`, one level up, gives them their names."""
