"""The links that lead straight from one chip of a group to another."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints, runs_of
from podsim.network import Topology
from podsim.network.wiring import Wiring


class Cables(NamedTuple):
    """Directed links among some nodes, in order of source. Parallel ones are one, at their whole rate."""

    nodes: int
    sources: Ints
    targets: Ints
    rates: Floats

    @property
    def first(self) -> Ints:
        """Each node's first link, and then the number of links."""
        return self.sources.searchsorted(np.arange(self.nodes + 1))

    def reversed(self) -> "Cables":
        order = np.lexsort([self.sources, self.targets])
        return Cables(self.nodes, self.targets[order], self.sources[order], self.rates[order])

    def shortest_tree(self, root: int) -> Ints:
        """Each node's parent on a way from `root` with the fewest links. NONE for the root, or if cut off."""
        parents, front, first = np.full(self.nodes, NONE), np.array([root]), self.first
        while len(front):
            links = runs_of(first[front], first[front + 1] - first[front])
            links = links[(parents[self.targets[links]] == NONE) & (self.targets[links] != root)]
            links = links[np.argsort(-self.rates[links], kind="stable")]
            front, fastest = np.unique(self.targets[links], return_index=True)
            parents[front] = self.sources[links[fastest]]
        return parents


def cables_among(topology: Topology, ranks: Ints, least_speed: float) -> Cables | None:
    """The working links that every row of `ranks` has between the same nodes, if they join all the nodes.

    A cable at `least_speed` or less is left out if the rest will do, as routers lead round it anyway.
    """
    if ranks.shape[1] == 1:
        return None
    wiring = topology.wiring
    is_fast = wiring.bandwidth > least_speed * topology.healthy.wiring.bandwidth
    healthy = _joining(wiring, np.flatnonzero(is_fast), ranks)
    if healthy or not topology.cable_speeds:
        return healthy
    return _joining(wiring, np.flatnonzero(wiring.bandwidth), ranks)


def _joining(wiring: Wiring, working: Ints, ranks: Ints) -> Cables | None:
    rows, nodes = ranks.shape
    index = np.full(wiring.nodes, NONE)
    index[ranks.ravel()] = np.arange(ranks.size)
    here, there = index[wiring.source[working]], index[wiring.target[working]]
    inside = (here != NONE) & (here // nodes == there // nodes)
    pairs, pair = np.unique((here % nodes * nodes + there % nodes)[inside], return_inverse=True)
    if len(pairs) > 2 * inside.sum() / rows + nodes:  # The rows have little in common.
        return None
    rates = np.zeros((rows, len(pairs)))
    np.add.at(rates, (here[inside] // nodes, pair), wiring.bandwidth[working[inside]])
    shared = rates.min(axis=0) > 0
    cables = Cables(nodes, pairs[shared] // nodes, pairs[shared] % nodes, rates.min(axis=0)[shared])
    unreached = (np.count_nonzero(each.shortest_tree(0) == NONE) - 1 for each in (cables, cables.reversed()))
    return None if any(unreached) else cables


def ring_cables(order: Ints, rate: float) -> Cables:
    """Stand-ins for links, between the neighbours of a ring."""
    nodes, ahead = len(order), np.roll(order, 1)
    pairs = np.union1d(order * nodes + ahead, ahead * nodes + order)
    return Cables(nodes, pairs // nodes, pairs % nodes, np.full(len(pairs), rate))
