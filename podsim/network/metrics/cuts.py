"""Ways to cut the first slice in two. Only on a small or a plain one can the narrowest be found."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology

# These bound the time of the search. Each cut that it tries costs a pass over all the links.
MOST_CABLES_TRIED = 8  # Of chip 0. Each gives a cut between the chips that are nearer to its two ends.
CORNERS = 4  # Chips that are far from each other. Each two of them give a cut in the same way.
MOST_REFINED_CHIPS = 2048  # For Kernighan-Lin, which runs in plain Python.
MOST_SEARCHED_NODES = 72  # For the exact search, whose time is exponential.


class Bisection(NamedTuple):
    links: int
    """The fewest working cables across a cut into halves."""
    bandwidth: float
    """The fewest bytes a second across such a cut, each way."""
    is_exact: bool
    """If not, those two are upper bounds, from the cuts that were tried."""


class Cuts:
    """A cut is given as the chips on one side."""

    def __init__(self, topology: Topology) -> None:
        self.topology, self.chips, wiring = topology, topology.slice_chips, topology.wiring
        nodes = topology.nodes_of(0)
        links = np.flatnonzero((wiring.reach >= 0) & np.isin(wiring.source, nodes, kind="table"))
        number = np.zeros(wiring.nodes, np.int32)
        number[nodes] = np.arange(len(nodes))
        self.tail, self.head = number[wiring.source[links]], number[wiring.target[links]]
        self.bandwidth = wiring.bandwidth[links]

    def crossing(self, side: Bools) -> Floats:
        """The rates of the working links that leave `side`."""
        if self.topology.slice_switches:
            side = np.append(side, self._switch_sides(side))
        return self.bandwidth[side[self.tail] & ~side[self.head]]

    def bisection(self) -> Bisection:
        across = list(map(self.crossing, self.halves()))
        cables, rate = min(map(len, across)), float(min(cut.sum() for cut in across))
        topology = self.topology
        if _is_plain_even_grid(topology):
            return Bisection(cables, rate, True)
        if self.chips + topology.slice_switches > MOST_SEARCHED_NODES:
            return Bisection(cables, rate, False)
        fewest = self._narrowest(np.ones_like(self.bandwidth), cables)
        if fewest is None:
            return Bisection(cables, rate, False)
        is_even = not np.ptp(self.bandwidth)
        least = fewest * self.bandwidth[0] if is_even else self._narrowest(np.rint(self.bandwidth), rate)
        return Bisection(round(fewest), float(least or rate), least is not None)

    def _narrowest(self, amounts: Floats, known: float) -> float | None:
        from podsim.network.metrics.bisection import narrowest

        nodes = self.chips + self.topology.slice_switches
        weights = np.zeros((nodes, nodes))
        np.add.at(weights, (self.tail, self.head), amounts)
        return narrowest(weights, np.arange(nodes) < self.chips, float(known))

    def halves(self) -> Iterator[Bools]:
        if isinstance(self.topology, Torus):
            yield from _stepped_halves(self.topology)
            return
        yield from (sides := self.by_distance())
        if not self.topology.slice_switches and self.chips <= MOST_REFINED_CHIPS:
            yield self._refined(min(sides, key=lambda side: self.crossing(side).sum()))

    def by_distance(self) -> list[Bools]:
        """Halves of a graph, in which near chips keep together."""
        return [np.argsort(np.argsort(key, kind="stable")) < self.chips // 2 for key in self._orders()]

    def flat(self) -> Iterator[Bools]:
        """Cuts across the middle of each axis, which may leave unequal parts."""
        for axis, size in enumerate(self.topology.slice_axes.values()):
            if size > 1:
                yield from (turned[:, axis] < size // 2 for turned in _turned(self.topology, axis))

    def _orders(self) -> Iterator[Ints]:
        """Keys to sort the chips by: each axis, and how much nearer they are to one chip than another."""
        topology, chips = self.topology, np.arange(self.chips)
        yield from topology.coordinates[: self.chips].T
        for neighbour in self.head[(self.tail == 0) & (self.head < self.chips)][:MOST_CABLES_TRIED].tolist():
            yield topology.hops(0, chips) - topology.hops(neighbour, chips)
        corners = [topology.hops(0, chips)]
        for _ in range(CORNERS):
            corners.append(topology.hops(int(np.sum(np.sqrt(corners), axis=0).argmax()), chips))
        yield from (one - other for one, other in itertools.combinations(corners[1:], 2))

    def _refined(self, side: Bools) -> Bools:
        import networkx as nx

        graph: nx.Graph[int] = nx.empty_graph(self.chips)
        for a, b, rate in zip(self.tail.tolist(), self.head.tolist(), self.bandwidth.tolist(), strict=True):
            graph.add_edge(a, b, weight=rate + graph.get_edge_data(a, b, {"weight": 0})["weight"])
        start = set(np.flatnonzero(side).tolist()), set(np.flatnonzero(~side).tolist())
        half, _ = nx.community.kernighan_lin_bisection(graph, start, seed=0)
        return np.isin(np.arange(self.chips), list(half))

    def _switch_sides(self, side: Bools) -> Bools:
        """The switches that join `side` in the narrowest cut: those that a greatest flow still reaches."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import breadth_first_order, maximum_flow

        switches = np.arange(2, 2 + self.topology.slice_switches)
        merged = np.append(np.where(side, 0, 1), switches)
        # The solver takes 32-bit integers.
        rates = np.ceil(2**30 * self.bandwidth / self.bandwidth.sum()).astype(np.int32)
        capacity = csr_array((rates, (merged[self.tail], merged[self.head])), (len(switches) + 2,) * 2)
        spare = capacity - maximum_flow(capacity, 0, 1).flow
        return np.isin(switches, breadth_first_order(spare > 0, 0, return_predecessors=False))


def _is_plain_even_grid(topology: Topology) -> bool:
    """A uniform all-to-all fills every link across the middle of one of its axes, so no cut is narrower."""
    is_plain = isinstance(topology, Torus) and not (topology.twist or topology.cable_speeds)
    return is_plain and all(size == 1 or size % 2 == 0 for size in topology.slice_axes.values())


def _turned(topology: Topology, axis: int) -> Iterator[Ints]:
    """The chips' coordinates, with a wrapped `axis` starting from 0 and then from each faulty cable."""
    coordinates = topology.coordinates[: topology.slice_chips]
    name, size = list(topology.slice_axes.items())[axis]
    ends = [chip for cable in topology.cable_speeds for chip in cable if chip < topology.slice_chips]
    for start in {0, *coordinates[ends, axis].tolist()} if topology.is_ring(name) else {0}:
        turned = coordinates.copy()
        turned[:, axis] = (turned[:, axis] - start) % size
        yield turned


def _stepped_halves(torus: Torus) -> Iterator[Bools]:
    """Cuts into equal halves. Across an odd side they take a step, along the other axes in each order."""
    every = range(len(torus.shape))
    # Past three axes, there are too many orders. The later ones hardly matter.
    for leading in itertools.permutations(every, min(2, len(every))):
        axes = [*leading, *(axis for axis in every if axis not in leading)]
        for turned in _turned(torus, axes[0]):
            place = np.ravel_multi_index(tuple(turned.T[axes]), [torus.shape[axis] for axis in axes])
            yield place < torus.slice_chips // 2
