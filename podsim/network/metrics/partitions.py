"""Ways to divide a pod's chips into parts, with the rate at which each part can send and receive."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.network.metrics.cuts import Cuts
from podsim.network.topologies.torus import Torus
from podsim.network.topology import Topology
from podsim.network.wiring import Wiring


class Partition(NamedTuple):
    part_of: Ints
    """The part that each chip is in."""
    outflow: Floats
    """The bytes a second that can leave each part."""
    inflow: Floats
    """The bytes a second that can enter each part."""


@lru_cache(maxsize=2)
def partitions(topology: Topology) -> list[Partition]:
    """Single chips, whole slices, all the lines and planes between those, and some halves of each slice."""
    slices = np.arange(topology.chips) // topology.slice_chips
    labels = (slices * (parts.max() + 1) + np.tile(parts, topology.slices) for parts in _of_a_slice(topology))
    return [_with_rates(topology.wiring, part_of) for part_of in labels if part_of.any()]


def _of_a_slice(topology: Topology) -> Iterator[Ints]:
    sides, coordinates = list(topology.slice_axes.values()), topology.coordinates[: topology.slice_chips].T
    axes = [axis for axis, side in enumerate(sides) if side > 1]
    yield np.zeros(topology.slice_chips, int)
    for count in range(1, len(axes) + 1):
        for kept in map(list, combinations(axes, count)):
            yield np.asarray(np.ravel_multi_index(tuple(coordinates[kept]), np.take(sides, kept)))
    if axes:
        cuts = Cuts(topology)
        yield from (side.astype(int) for side in cuts.flat())
        if not isinstance(topology, Torus):
            yield from (side.astype(int) for side in cuts.by_distance())


def _with_rates(wiring: Wiring, part_of: Ints) -> Partition:
    """A part's border is drawn round its chips, then its own switches too, and so on. The least counts."""
    working, count = np.flatnonzero(wiring.bandwidth), int(part_of.max()) + 1
    sources, targets, rates = wiring.source[working], wiring.target[working], wiring.bandwidth[working]
    owner = np.append(part_of, np.full(wiring.nodes - len(part_of), NONE))
    flows = np.full((2, count), np.inf)
    while True:
        here, there = owner[sources], owner[targets]
        crossing = rates * (here != there)
        flows = np.minimum(flows, [np.bincount(end + 1, crossing, count + 1)[1:] for end in (here, there)])
        # A switch joins a part if no other part reaches it.
        reached = (here != NONE) & (there == NONE)
        lowest, highest = np.full(wiring.nodes, count), np.full(wiring.nodes, NONE)
        np.minimum.at(lowest, targets[reached], here[reached])
        np.maximum.at(highest, targets[reached], here[reached])
        if not (joins := lowest == highest).any():
            return Partition(part_of, *flows)
        owner[joins] = lowest[joins]
