"""What real chips and hosts lose beside the links' own time. Ideal links lose nothing."""

import math
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.chip import Chip
from podsim.network import Topology
from podsim.network.topologies.slices import is_small


class Overhead(NamedTuple):
    """The costs of one connection from a chip to another, in seconds."""

    sending: float = 0.0
    """The least time that each byte takes on a route that has its links to itself."""
    adding: float = 0.0
    """For each byte, how long the connection waits while its receiver adds."""
    delay: float = 0.0
    """How much later each piece arrives. The next piece need not wait for that."""


def spilled_share(topology: Topology, size: int) -> float:
    """The share of a buffer that does not fit in VMEM. Within a slice, only adding to that takes time."""
    return max(0.0, 1 - topology.chip.resident_bytes / size) if topology.chip and size else 0.0


def within_slice(topology: Topology, added: float) -> Overhead:
    """The overheads of a collective whose chips add `added` bytes in HBM for each byte on one connection."""
    chip, link = topology.chip, topology.link
    if not (chip and chip.ici):
        return Overhead()
    small = is_small(chip, list(topology.slice_axes.values()))
    efficiency = chip.ici.small_slice_efficiency if small else 1
    adding = added * chip.ici.adding_passes / chip.hbm.rate
    if link.has_overheads and (efficiency < 1 or adding):
        return Overhead(1 / (link.bandwidth * efficiency), adding, chip.ici.step)
    return Overhead(delay=chip.ici.step)


def congestion(chip: Chip, slices: int) -> float:
    """How many times as long an exchange takes among so many slices as among two."""
    return 1 + chip.dcn.congestion * math.log2(slices / 2)


def between_slices(
    topology: Topology, sources: Ints, targets: Ints, peers: float, added: float, piece: float
) -> Overhead:
    """The overheads of a collective's legs between slices, if some host both sends and receives.

    A chip sends to `peers` others at a time, in pieces of `piece` bytes. `added` is as in `within_slice`.
    """
    chip, network, hosts = topology.chip, topology.network, topology.hosts
    if not (chip and network and network.has_overheads and np.isin(hosts[sources], hosts[targets]).any()):
        return Overhead()
    dcn = chip.dcn
    # A host's connection is shared by all that its chips send.
    seconds_per_byte = peers * float(np.bincount(hosts[np.unique(sources)]).max()) / network.bandwidth
    slices = len(np.union1d(sources // topology.slice_chips, targets // topology.slice_chips))
    slowdown = congestion(chip, slices)
    adding = added / dcn.reduction if dcn.reduction else 0.0
    # Measured reductions show no fixed cost, presumably as hosts cut them into small blocks.
    ramp = 0.0 if added else min(piece * seconds_per_byte, dcn.ramp)
    return Overhead(slowdown * seconds_per_byte / dcn.two_way_efficiency, slowdown * adding, ramp)
