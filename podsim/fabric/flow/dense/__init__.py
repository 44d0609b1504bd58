"""Max-min sharing for dense exchanges, in steps of time. Every message is simulated.

Max-min sharing gives each link a *level*: the most that it lets any one message have. A message's rate is
the least level on its route. With hundreds of messages on a link, one that ends hardly moves the level. So
the levels are found for a step of time at once, where the exact solver would find them again for each end.

The exchanges of each priority are a *tier*, with levels of its own, and share what higher priorities leave.
"""
