"""The cost of one step of a ring, in which all its chips send to their neighbours at once."""

from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.cost.loads import link_loads, link_seconds, longest_latency
from podsim.cost.overheads import between_slices, crosses_slices, within_slice
from podsim.network import Messages, Topology

PROBE_BYTES = 2**20


class StepCost(NamedTuple):
    """In seconds, with any faults, and for the slowest pair of neighbours."""

    seconds_per_byte: float
    """For each byte that a chip sends to each of its neighbours."""
    adding: float
    """For each byte that a chip adds."""
    latency: float


def step_cost(topology: Topology, sources: Ints, targets: Ints) -> StepCost:
    loads = link_loads(topology, [Messages(sources, targets, np.full(len(sources), PROBE_BYTES))])
    seconds_per_byte = float(link_seconds(topology, loads).max()) / PROBE_BYTES
    abroad = crosses_slices(topology, sources, targets)
    if abroad.any():
        peers = np.bincount(sources[abroad]).max()
        overhead = between_slices(topology, sources[abroad], targets[abroad], int(peers), added=1, piece=0)
        seconds_per_byte = max(seconds_per_byte, overhead.sending)
    else:
        overhead = within_slice(topology, added=1)
        seconds_per_byte *= max(1, overhead.sending * topology.link.bandwidth)
    latency = longest_latency(topology, sources, targets) + overhead.delay
    return StepCost(seconds_per_byte, overhead.adding, latency)
