"""The bytes that messages put on each link, and the least time that those take."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.compiled import kernel
from podsim.cost.overheads import between_slices, within_slice
from podsim.network import Loads, Messages, Routes, Topology
from podsim.network.routing.dimension_order import DimensionOrder, part_of

PROBE_BYTES = 2**20  # Large enough that cutting it among routes rounds off next to nothing.


def link_loads(topology: Topology, batches: Iterable[Messages], are_many: bool = False) -> Loads:
    """The exact bytes on each link that carries any. `are_many` says that every chip sends hundreds."""
    router = topology.router
    if are_many and router.is_uniform and topology.slices == 1 and isinstance(router, DimensionOrder):
        totals = router.link_bytes(batches)
    else:
        totals = np.zeros(len(topology.wiring), np.int64)
        for sources, targets, sizes in batches:
            _add(topology.routes(sources, targets), np.array(sizes, np.int64), totals)
    used = np.flatnonzero(totals)
    return Loads(used, totals[used])


def link_seconds(topology: Topology, loads: Loads) -> Floats:
    """How long each link takes to send its load."""
    return np.asarray(loads.bytes / topology.wiring.bandwidth[loads.links])


def longest_latency(topology: Topology, sources: Ints, targets: Ints) -> float:
    """The seconds of the longest route from a source to its target."""
    routes = topology.routes(sources, targets).in_order()
    return float(np.add.reduceat(topology.wiring.latency[routes.links], routes.starts[:-1]).max())


@kernel
def _add(routes: Routes, sizes: Ints, totals: Ints) -> None:
    for pair, size in enumerate(sizes):
        count = routes.counts[pair]
        for turn in range(count):
            part, route = part_of(size, turn, count), routes.first[pair] + turn
            for link in routes.links[routes.starts[route] : routes.starts[route + 1]]:
                totals[link] += part


class StepCost(NamedTuple):
    """The seconds of one step of a ring, in which all chips send to their neighbours at once.

    They are those of the slowest pair of neighbours, with any faults.
    """

    seconds_per_byte: float
    """For each byte that a chip sends to each of its neighbours."""
    adding: float
    """For each byte that a chip adds."""
    latency: float


def step_cost(topology: Topology, sources: Ints, targets: Ints) -> StepCost:
    loads = link_loads(topology, [Messages(sources, targets, np.full(len(sources), PROBE_BYTES))])
    seconds_per_byte = float(link_seconds(topology, loads).max()) / PROBE_BYTES
    is_remote = topology.crosses_slices(sources, targets)
    if is_remote.any():
        peers = np.bincount(sources[is_remote]).max()
        overhead = between_slices(
            topology, sources[is_remote], targets[is_remote], int(peers), added=1, piece=0
        )
        seconds_per_byte = max(seconds_per_byte, overhead.sending)
    else:
        overhead = within_slice(topology, added=1)
        seconds_per_byte *= max(1, overhead.sending * topology.link.bandwidth)
    latency = longest_latency(topology, sources, targets) + overhead.delay
    return StepCost(seconds_per_byte, overhead.adding, latency)
