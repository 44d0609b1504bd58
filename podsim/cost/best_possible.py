"""A time that no algorithm and no routes could beat on a network's links.

For any partition of the chips, some bytes must leave each part and some must enter it. All the links together
must also carry a least total, and the data must travel as far as the farthest chip that needs it.
Switches only forward: they neither add nor copy.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.compiled import kernel
from podsim.network import Messages, Topology
from podsim.network.metrics.partitions import Partition, partitions


class NetworkBound(NamedTuple):
    """The best possible time of one kind of collective among some groups, for a buffer of any size."""

    seconds_per_byte: float
    latency: float
    shards: int

    def time(self, size: int) -> float:
        # Some shards are a byte longer than the rest, and those may lie anywhere.
        size -= size % self.shards
        return max(size * self.seconds_per_byte, self.latency) if size else 0.0


def for_collective(topology: Topology, kind: str, members: Ints, root: int = 0) -> NetworkBound:
    """`members` holds ranks, as [group, index]. An all-to-all is even, and is held only to the cuts."""
    chips = members.shape[1]
    ends = np.full(chips, members[0, root]), members[0]
    return NetworkBound(
        seconds_per_byte=max(_through_cuts(each, kind, members, root) for each in partitions(topology)),
        latency=_least_latency(topology, *(ends[::-1] if kind == "reduce" else ends)),
        shards=1 if kind in ("all_reduce", "broadcast", "reduce") else chips,
    )


def for_messages(topology: Topology, batches: Iterable[Messages]) -> float:
    """The least seconds that the network's cuts allow, for messages of any sizes."""
    every = partitions(topology)
    part_of = np.stack([each.part_of for each in every], axis=1).astype(np.int32)
    leaving, entering, seconds = *np.zeros((2, *part_of.shape)), 0.0
    for sources, targets, sizes in batches:
        _add_crossings(part_of, sources.astype(np.int64), targets.astype(np.int64), sizes, leaving, entering)
        own = sources == sources[0]
        seconds = max(seconds, _least_latency(topology, sources[own], targets[own]))
    for index, each in enumerate(every):
        seconds = max(seconds, _slowest_part(each, each.part_of, leaving[:, index], entering[:, index]))
    return seconds


def from_distances(topology: Topology, batches: Iterable[Messages]) -> float:
    """Each byte crosses at least as many links as its hops. The pod must be one slice."""
    hop_bytes = sum(
        float(sizes @ topology.hops(sources, targets).astype(float)) for sources, targets, sizes in batches
    )
    return hop_bytes / float(topology.wiring.bandwidth.sum())


def _through_cuts(partition: Partition, kind: str, members: Ints, root: int) -> float:
    """The seconds for each byte of the buffer."""
    (groups, chips), parts = members.shape, len(partition.inflow)
    keys, inside = np.unique(
        np.arange(groups)[:, None] * parts + partition.part_of[members], return_counts=True
    )
    group, part = np.divmod(keys, parts)
    outside, has_root = chips - inside, part == partition.part_of[members[group, root]]
    # For each group in each part, the shares of the buffer that must leave the part and enter it.
    match kind:
        case "all_gather" | "reduce_scatter":
            shares = inside * (outside > 0) / chips, outside / chips
        case "broadcast" | "reduce":
            shares = has_root & (outside > 0), ~has_root
        case "all_reduce":
            shares = outside > 0, outside > 0
        case _:
            shares = (inside * outside / chips,) * 2
    leaving, entering = shares[::-1] if kind in ("reduce_scatter", "reduce") else shares
    seconds = _slowest_part(partition, part, leaving, entering)
    if kind == "all_reduce":
        # Among n parts, a byte makes n - 1 crossings before any has its sum, and n - 1 more after that.
        capacity = min(partition.inflow.sum(), partition.outflow.sum())
        seconds = max(seconds, 2 * (len(keys) - groups) / float(capacity))
    return seconds


def _slowest_part(partition: Partition, part: Ints, leaving: Floats, entering: Floats) -> float:
    flows = (leaving, partition.outflow), (entering, partition.inflow)
    return max(float((np.bincount(part, sizes, len(rates)) / rates).max()) for sizes, rates in flows)


def _least_latency(topology: Topology, sources: Ints, targets: Ints) -> float:
    """The least seconds that the farthest pair's data could take to arrive."""
    near = ~topology.crosses_slices(sources, targets)
    hop = topology.wiring.latency[topology.wiring.is_ici]
    seconds = (
        float(topology.hops(sources[near], targets[near]).max() * hop.min())
        if near.any() and len(hop)
        else 0.0
    )
    if not topology.network:
        return seconds
    # Data could also go to another slice and back.
    return max(min(seconds, 2 * topology.network.latency), 0.0 if near.all() else topology.network.latency)


@kernel
def _add_crossings(
    part_of: Ints, sources: Ints, targets: Ints, sizes: Ints, leaving: Floats, entering: Floats
) -> None:
    """Add up the bytes that leave and enter each chip's part. Those arrays are [chip, partition]."""
    for message, size in enumerate(sizes):
        source, target = sources[message], targets[message]
        for partition in range(part_of.shape[1]):
            crossing = size * (part_of[source, partition] != part_of[target, partition])
            leaving[source, partition] += crossing
            entering[target, partition] += crossing
