"""How far apart a slice's chips are, and how much can cross between its halves."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from podsim.arrays import Ints
from podsim.network.faults.cables import split_slice
from podsim.network.metrics.cuts import Bisection, Cuts
from podsim.network.topologies.torus import Torus, can_twist
from podsim.network.topology import Topology


@dataclass(frozen=True)
class HopMetrics:
    topology: Topology
    histogram: list[int]
    """How many ordered pairs of distinct chips are 0, 1, 2, ... hops apart."""
    farthest_pair: tuple[list[int], list[int]]
    """The coordinates of two chips that are a diameter apart."""

    @property
    def diameter(self) -> int:
        return len(self.histogram) - 1

    @property
    def mean_hops(self) -> float:
        return _total_hops(self.histogram) / max(sum(self.histogram), 1)

    @functools.cached_property
    def bisection(self) -> Bisection:
        """Finding it can take seconds."""
        return Cuts(self.topology).bisection()

    @property
    def all_to_all_bandwidth(self) -> float | None:
        """The most bytes a second that each chip can send in a uniform all-to-all, its own share included."""
        chips, cuts = self.topology.slice_chips, Cuts(self.topology)
        if chips == 1:
            return None
        # With a byte between every pair, some link takes at least the mean time, and that of any cut.
        times: list[float] = [side.sum() * (~side).sum() / cuts.crossing(side).sum() for side in cuts.flat()]
        times.append(chips // 2 * (chips - chips // 2) / self.bisection.bandwidth)
        times.append((chips - 1) / np.bincount(cuts.tail, cuts.bandwidth)[:chips].min())
        return float(chips / max(*times, _total_hops(self.histogram) / cuts.bandwidth.sum()))


def variants(topology: Torus) -> dict[str, Torus]:
    """One slice of the same shape as a "torus", a "mesh" and, if it can be, a "twisted" torus.

    Faults carry over to those that have the cable. One that they would cut apart is left out.
    """
    closed, opened = (True,) * len(topology.shape), (False,) * len(topology.shape)
    kinds = {"torus": (closed, False), "mesh": (opened, False)}
    if can_twist(topology.shape):
        kinds["twisted"] = (closed, True)
    found = {}
    for name, (wrap, twist) in kinds.items():
        healthy = replace(
            topology.healthy, wrap=wrap, twist=twist, slices=1, network=None, oversubscription=1
        )
        cables = {
            (a, b): speed
            for (a, b), speed in topology.cable_speeds.items()
            if b < healthy.chips and b in healthy.neighbours[a]
        }
        chips = {rank: speed for rank, speed in topology.chip_speeds.items() if rank < healthy.chips}
        variant = replace(healthy, cable_speeds=cables, chip_speeds=chips)
        if not split_slice(variant):
            found[name] = variant
    return found


def hops_from_chip(topology: Topology, rank: int) -> Ints:
    """The hops from a chip of the first slice to each chip of that slice."""
    if not topology.has_dead_cables:
        return topology.hops(rank, np.arange(topology.slice_chips))
    from podsim.network.routing.detours import hops_from

    return hops_from(topology.wiring, rank)[: topology.slice_chips]


def hop_metrics(topology: Topology) -> HopMetrics:
    """The metrics of the first slice.

    >>> metrics = hop_metrics(Torus((8, 8), wrap=(True, True)))
    >>> metrics.diameter, round(metrics.mean_hops, 4), metrics.bisection.links
    (8, 4.0635, 16)
    """
    counts, outermost = _pair_counts(topology)
    histogram = [0, *counts[1:].tolist()]
    farthest = topology.coordinates[[outermost, int(hops_from_chip(topology, outermost).argmax())]].tolist()
    return HopMetrics(topology, histogram, (farthest[0], farthest[1]))


def _total_hops(histogram: list[int]) -> int:
    return sum(hops * pairs for hops, pairs in enumerate(histogram))


def _pair_counts(topology: Topology) -> tuple[Ints, int]:
    """The pairs at each distance, and a chip that is at one end of a farthest pair."""
    if not isinstance(topology, Torus):
        return _searched_pair_counts(topology)
    if topology.has_dead_cables:
        return _faulty_pair_counts(topology)
    if topology.twist:  # It looks the same from every chip.
        return np.bincount(hops_from_chip(topology, 0)) * topology.slice_chips, 0
    # Hops along the axes are independent, and add up.
    return functools.reduce(np.convolve, map(_axis_pair_counts, topology.shape, topology.wrap)), 0


def _searched_pair_counts(topology: Topology) -> tuple[Ints, int]:
    each = [np.bincount(hops_from_chip(topology, chip)) for chip in range(topology.slice_chips)]
    counts = np.zeros(max(map(len, each)), np.int64)
    for own in each:
        counts[: len(own)] += own
    return counts, int(np.argmax(list(map(len, each))))


def _faulty_pair_counts(topology: Torus) -> tuple[Ints, int]:
    """The healthy slice's counts, corrected for the few chips that dead cables put further from any."""
    healthy = topology.healthy
    healthy_counts, outermost = _pair_counts(healthy)
    counts = np.pad(healthy_counts, (0, topology.slice_chips))
    diameter = len(healthy_counts) - 1
    for chip in _detoured_chips(topology):
        before, after = (np.bincount(hops_from_chip(each, chip)) for each in (healthy, topology))
        counts[: len(before)] -= before
        counts[: len(after)] += after
        if len(after) - 1 > diameter:
            diameter, outermost = len(after) - 1, chip
    return counts[: diameter + 1], outermost


def _detoured_chips(topology: Torus) -> set[int]:
    """The chips whose shortest paths to the end of some dead cable all finish on a dead cable."""
    wiring, found = topology.wiring, set()
    dead = [cable for cable, speed in topology.cable_speeds.items() if not speed]
    for end in {chip for cable in dead for chip in cable if chip < topology.slice_chips}:
        chips = np.delete(np.arange(topology.slice_chips), end)
        hops = topology.hops(end, chips)
        for neighbour in wiring.reach[wiring.first[end] : wiring.first[end + 1]].tolist():
            if neighbour >= 0:
                no_nearer = topology.hops(neighbour, chips) >= hops
                chips, hops = chips[no_nearer], hops[no_nearer]
        found.update(chips.tolist())
    return found


def _axis_pair_counts(size: int, wraps: bool) -> Ints:
    gap = np.arange(size)
    if wraps:
        return np.bincount(np.minimum(gap, size - gap)) * size
    return np.where(gap == 0, size, 2 * (size - gap))
