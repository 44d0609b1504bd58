"""From a transfer to the messages that it sends, and from those to routed traffic."""
