"""Sets of messages, and the routed form in which a link model takes them."""
