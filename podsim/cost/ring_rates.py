"""The rates that a ring's connections can expect, when each of them sends about as much as the others."""

import numpy as np

from podsim.arrays import Floats
from podsim.network import Routes


def link_shares(routes: Routes) -> Floats:
    """The share of its busiest link that each route gets."""
    counts = routes.counts.repeat(routes.counts)
    users = np.maximum.reduceat(routes.messages_by_link()[routes.links], routes.starts[:-1])
    # Rings that take every n-th chip share each link among n. Any more users belong to other stages.
    return np.asarray(1 / np.minimum(users * counts, np.diff(routes.starts)))
