"""Folding a pod onto a few of its chips, where a shift takes the others to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS, check_span
from podsim.network.topology import Topology
from podsim.network.wiring import Loads


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Chips of one class do the same things at the same times, and so do links of one class.

    The lowest member of a class is its representative. Classes are numbered in the order of those.
    """

    topology: Topology
    representative: Ints
    """For each chip, that of its class."""

    @classmethod
    def none(cls, topology: Topology) -> Self:
        return cls(topology, np.arange(topology.chips))

    @classmethod
    def find(cls, topology: Topology, keeps_program: Callable[[Ints], bool], with_hosts: bool) -> Self:
        """Fold by the least shift along each axis that keeps the program, and the hosts if they matter."""
        lowest = np.arange(topology.chips)
        slots = lowest % topology.slice_chips % topology.host_chips if with_hosts else None

        def keeps_all(shift: Ints) -> bool:
            # A gateway is shared by its whole slice, so no part of the slice can stand for the rest.
            if topology.oversubscription > 1 and shift[0] % topology.slice_chips:
                return False
            return (slots is None or _keeps_hosts(shift, slots)) and keeps_program(shift)

        for unit, order in topology.unit_shifts():
            shift, step = _least_shift(unit, order, keeps_all)
            while step < order:
                lowest, shift, step = np.minimum(lowest, lowest[shift]), shift[shift], 2 * step
        return cls(topology, lowest)

    @cached_property
    def chips(self) -> Ints:
        """The representatives."""
        return np.flatnonzero(self.representative == np.arange(len(self.representative)))

    @cached_property
    def copies(self) -> int:
        """How many members each class has."""
        return self.topology.chips // len(self.chips)

    @cached_property
    def chip_classes(self) -> Ints:
        return _numbered(self.representative, self.chips)

    @cached_property
    def links(self) -> Ints:
        """One link of each class."""
        return np.flatnonzero(self._link_representative == np.arange(len(self.topology.wiring)))

    @cached_property
    def link_classes(self) -> Ints:
        return _numbered(self._link_representative, self.links)

    @cached_property
    def bandwidth(self) -> Floats:
        """That of each class of links."""
        return self.topology.wiring.bandwidth[self.links]

    @cached_property
    def latency(self) -> Ints:
        """That of each class of links, in ticks."""
        seconds = self.topology.wiring.latency[self.links]
        check_span(seconds.max())
        return np.asarray(np.rint(seconds * TICKS), np.int64)

    @cached_property
    def _link_representative(self) -> Ints:
        """A link stands for those that leave equal nodes by the same port."""
        topology, wiring = self.topology, self.topology.wiring
        links = np.arange(len(wiring))
        if self.copies == 1:
            return links
        nodes = np.arange(wiring.nodes)
        nodes[: topology.chips] = self.representative
        if topology.network:
            above = wiring.target[wiring.first[1 : topology.chips + 1] - 1]
            while above[0] != wiring.nodes - 1:
                nodes[above] = above[self.representative]
                above = wiring.target[wiring.first[above]]
            # The network has a port for each node below it, so its links follow the nodes that they lead to.
            down = slice(wiring.first[-2], None)
            links[down] += nodes[wiring.target[down]] - wiring.target[down]
        shifted: Ints = links + (wiring.first[nodes] - wiring.first[:-1])[wiring.source]
        return shifted

    def unfolded(self, loads: Loads) -> Loads:
        """From the loads of the representatives' messages to those of all chips'."""
        if self.copies == 1:
            return loads
        by_class = np.zeros(len(self.links), np.int64)
        np.add.at(by_class, self.link_classes[loads.links], loads.bytes)
        used = np.flatnonzero(by_class[self.link_classes])
        return Loads(used, by_class[self.link_classes[used]])

    def represents(self, ranks: Ints) -> Bools:
        return np.asarray(self.representative[ranks] == ranks)

    def representatives_in(self, ranks: Ints | None) -> Ints:
        """Those among `ranks`, in the order given. None stands for all chips."""
        return self.chips if ranks is None else ranks[self.represents(ranks)]


def _least_shift(unit: Ints, order: int, keeps: Callable[[Ints], bool]) -> tuple[Ints, int]:
    """The first repeat of `unit` that `keeps` accepts, and how many it is. `order` of them move nothing."""
    shift = unit
    for count in range(1, order // 2 + 1):
        if order % count == 0 and keeps(shift):
            return shift, count
        shift = unit[shift]
    return unit, order


def _keeps_hosts(shift: Ints, slots: Ints) -> bool:
    """Whether the chips of each host go to one host, in their order. `slots` are their places in a host."""
    first_of_host = np.arange(len(slots)) - slots
    return bool((slots[shift] == slots).all() and (shift - slots == shift[first_of_host]).all())


def _numbered(representative: Ints, representatives: Ints) -> Ints:
    numbers = np.empty(len(representative), np.int32)
    numbers[representatives] = np.arange(len(representatives))
    return numbers[representative]
