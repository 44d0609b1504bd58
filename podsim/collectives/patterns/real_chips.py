"""The one pass that adds to routed traffic what real chips and hosts lose. Each pattern says what that is."""

from dataclasses import dataclass, replace

import numpy as np

from podsim.arrays import Floats
from podsim.clock import ticks
from podsim.cost.crossings import Crossing, leaves_slice
from podsim.cost.overheads import Overhead
from podsim.network import Routes
from podsim.network.symmetry import Symmetry
from podsim.network.traffic.demand import Connections, Traffic

NOTHING = Overhead()


@dataclass(frozen=True)
class Losses:
    near: Overhead = NOTHING
    """Those of each connection within a slice,"""
    far: Overhead = NOTHING
    """and of each between slices."""
    crossing: Crossing | None = None
    """Those of plain messages between slices, which follow from each host's bytes."""
    in_order: bool = False
    """Whether a connection sends its pieces one at a time."""

    def added_to(self, traffic: Traffic, symmetry: Symmetry) -> Traffic:
        if (self.near, self.far) != (NOTHING, NOTHING):
            traffic = replace(traffic, connections=self._slowed(traffic, symmetry))
        return self.crossing.slowed(traffic, symmetry) if self.crossing else traffic

    def _slowed(self, traffic: Traffic, symmetry: Symmetry) -> Connections:
        connections, routes, near, far = traffic.connections, traffic.connections.routes, self.near, self.far
        abroad = leaves_slice(symmetry, routes.links[routes.starts[:-1]])
        # Each of a connection's routes waits while the bytes of all of them are added.
        adding = np.where(abroad, far.adding, near.adding) * routes.counts.repeat(routes.counts)
        sending = near.sending and near.sending / self._expected_shares(traffic, symmetry)
        seconds_per_byte = np.where(abroad, far.sending, sending) + adding
        return connections._replace(
            rates=connections.rates / np.maximum(1, connections.rates * seconds_per_byte),
            latencies=connections.latencies + np.where(abroad, ticks(far.delay), ticks(near.delay)),
        )

    def _expected_shares(self, traffic: Traffic, symmetry: Symmetry) -> Floats:
        """The share of a healthy link that each route can expect within a slice."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.collectives.choosing.forecast import expected_rates

        bandwidth = symmetry.topology.link.bandwidth
        shares = traffic.connections.rates / bandwidth
        if not self.in_order:
            return shares
        if (traffic.pieces.steps == 1).all():
            return np.asarray(np.minimum(shares, expected_rates(traffic, symmetry) / bandwidth))
        return np.asarray(np.minimum(shares, _ring_shares(traffic.connections.routes) * shares.clip(1)))


def _ring_shares(routes: Routes) -> Floats:
    """The share of its busiest link that each route gets, when all send about as much."""
    counts = routes.counts.repeat(routes.counts)
    users = np.maximum.reduceat(routes.messages_by_link()[routes.links], routes.starts[:-1])
    # Rings that take every n-th chip share each link among n. Any more users belong to other stages.
    return np.asarray(1 / np.minimum(users * counts, np.diff(routes.starts)))
