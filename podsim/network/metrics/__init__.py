"""What a network offers, whatever runs on it: hops and cuts."""
