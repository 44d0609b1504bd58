"""The router `balanced`: tables chosen beforehand, so that a uniform all-to-all loads the links evenly."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256

import numpy as np

from podsim.arrays import Floats, Ints, runs_of
from podsim.network.routing.dimension_order import DimensionOrder
from podsim.network.routing.fixed_routes import AroundFaults, Direct, is_unevenly_twisted
from podsim.network.routing.routes import Router, Routes
from podsim.network.routing.trees import LinkPrices, Net, follow, improve, plant
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology

EFFORT = 1.5e8  # How many links may be weighed in all the sweeps of one table, which takes a second or two.
MOST_SWEEPS = 20  # At each power.
POWERS = (3, 4, 5)  # As doublings. A low power spreads the load, and a high one then levels the peaks.
# Each source's trees, in a slice of up to so many chips. With few chips, one message is a large part of a
# link's load, so it must be split to even the loads out.
TREES = {16: 16, 32: 8, 128: 4, 512: 2, math.inf: 1}


def balanced(topology: Topology) -> Router:
    if isinstance(topology, Torus) and not topology.cable_speeds and not is_unevenly_twisted(topology):
        return DimensionOrder(topology)  # No routes load such a grid more evenly.
    return Balanced(topology)


class Balanced:
    """A slice's table is made when it is first needed. Traffic along a grid's axes never needs one."""

    is_uniform, sprays = False, True

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.fixed = AroundFaults(topology) if isinstance(topology, Torus) else Direct(topology)
        self._tables: dict[int, tuple[Net, Ints, Ints]] = {}

    def routes(self, sources: Ints, targets: Ints) -> Routes:
        is_fixed = self.fixed.covers(sources, targets)
        fixed, free = np.flatnonzero(is_fixed), np.flatnonzero(~is_fixed)
        parts = [(fixed, self.fixed.routes(sources[fixed], targets[fixed]))]
        slices = sources[free] // self.topology.slice_chips
        for index in np.flatnonzero(np.bincount(slices)).tolist():
            pairs = free[slices == index]
            parts.append((pairs, self._from_table(index, sources[pairs], targets[pairs])))
        return Routes.gathered(parts)

    def _from_table(self, index: int, sources: Ints, targets: Ints) -> Routes:
        if index not in self._tables:
            self._tables[index] = self._table(index)
        net, table, numbers = self._tables[index]
        ends = ((chips % net.chips).astype(np.int64, copy=False) for chips in (sources, targets))
        counts, lengths, links = follow(net, table, *ends)
        return Routes.of(counts, lengths, numbers[links])

    def _table(self, index: int) -> tuple[Net, Ints, Ints]:
        """One slice's links, its table, and the number that each of those links has in the whole pod."""
        wiring, nodes = self.topology.wiring, self.topology.nodes_of(index)
        links = runs_of(wiring.first[nodes], np.diff(wiring.first)[nodes])
        links, fixed = links[wiring.reach[links] >= 0], self.fixed.pairs(index)
        links = links[np.argsort(wiring.target[links], kind="stable")]
        net = self._net(nodes, links, fixed)
        load = self.fixed.routes(*fixed).in_order().messages_by_link(len(wiring))[links]
        digest = sha256(b"".join(np.asarray(each).tobytes() for each in (*net, load))).digest()
        return net, solved(_Problem(digest, net, load)), links.astype(np.int32)

    def _net(self, nodes: Ints, links: Ints, fixed: Ints) -> Net:
        wiring, edges = self.topology.wiring, np.arange(len(nodes) + 1)
        tail, head = nodes.searchsorted(wiring.source[links]), nodes.searchsorted(wiring.target[links])
        by_tail = np.argsort(tail, kind="stable")
        fixed_from, fixed_to = nodes.searchsorted(fixed)
        # The last kind of link comes last on a route. On a grid that is dimension order.
        ways = np.outer([1, -1], wiring.direction[links] * isinstance(self.topology, Torus))
        return Net(
            first=head.searchsorted(edges),
            tail=tail.astype(np.int32),
            slowness=np.median(wiring.bandwidth[links]) / wiring.bandwidth[links],
            preference=3 * wiring.kind[links].astype(np.int64) + ways,
            first_out=tail[by_tail].searchsorted(edges),
            head_out=head[by_tail],
            first_fixed=fixed_from.searchsorted(edges),
            fixed=fixed_to.copy(),
            chips=self.topology.slice_chips,
        )


@dataclass(frozen=True)
class _Problem:
    digest: bytes
    net: Net = field(compare=False)
    fixed_load: Floats = field(compare=False)


@lru_cache(maxsize=2)  # Equal slices share a table, and so do the runs of a sweep.
def solved(problem: _Problem) -> Ints:
    net, trees = problem.net, _tree_count(problem.net)
    table = np.zeros((net.chips, trees, len(net.first) - 1), np.uint16)
    load = trees * problem.fixed_load
    plant(net, table, load)
    sweeps = max(1, int(EFFORT / (net.chips * trees * len(net.tail))))
    for doublings in POWERS[:sweeps]:
        for _ in range(np.clip(sweeps // len(POWERS), 1, MOST_SWEEPS)):
            use = load * net.slowness
            busy = float(np.quantile(use[use > 0], 0.9))
            if not improve(net, table, LinkPrices(load, np.empty_like(load), busy, doublings)):
                break
    return table


def _tree_count(net: Net) -> int:
    """A multiple of the links from a chip to switches, so that one message can fill them all."""
    trees = next(trees for most, trees in TREES.items() if net.chips <= most)
    to_switches = net.tail[net.first[net.chips] :]
    rails = int(np.bincount(to_switches[to_switches < net.chips], minlength=1).max())
    affordable = rails * net.chips * len(net.tail) <= EFFORT
    return rails * math.ceil(trees / rails) if rails and affordable else trees
