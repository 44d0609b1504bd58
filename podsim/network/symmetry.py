"""Folding a pod onto a few of its chips, where shifts and reflections take the others to them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from podsim.arrays import Bools, Floats, Ints
from podsim.clock import TICKS, check_span
from podsim.network.topology import Topology, Transform
from podsim.network.wiring import Loads


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Chips of one class do the same things at the same times, and so do links of one class.

    The lowest member of a class is its representative. Classes are numbered in the order of those.
    """

    topology: Topology
    transforms: tuple[Transform, ...] = ()
    """At most one for each axis. A class is all the chips that they take to each other."""

    @classmethod
    def none(cls, topology: Topology) -> Self:
        return cls(topology)

    @classmethod
    def find(cls, topology: Topology, keeps_program: Callable[[Transform], bool], with_hosts: bool) -> Self:
        """Fold by the best transform of each axis that keeps the program, and the hosts if they matter."""
        slots = np.arange(topology.chips) % topology.slice_chips % topology.host_chips if with_hosts else None

        def keeps_all(transform: Transform) -> bool:
            # A gateway is shared by its whole slice, so no part of the slice can stand for the rest.
            if topology.oversubscription > 1 and transform.ranks[0] % topology.slice_chips:
                return False
            return (slots is None or _keeps_hosts(transform.ranks, slots)) and keeps_program(transform)

        best = (next(filter(keeps_all, along_axis), None) for along_axis in topology.transforms())
        return cls(topology, tuple(filter(None, best)))

    @cached_property
    def representative(self) -> Ints:
        """For each chip, that of its class."""
        lowest = np.arange(self.topology.chips)
        for ranks, order, _ in self.transforms:
            for _ in range((order - 1).bit_length()):  # Each pass looks twice as far.
                lowest, ranks = np.minimum(lowest, lowest[ranks]), ranks[ranks]
        return lowest

    @cached_property
    def reversed_axes(self) -> Ints:
        """For each node, the axes along which it is a mirror image of its representative, as bits."""
        bits, chips = np.zeros(self.topology.wiring.nodes, np.int8), np.arange(self.topology.chips)
        for ranks, _, axes in self.transforms:
            if axes:
                bits[chips[ranks < chips]] |= axes
        return bits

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
        """A link stands for those that leave equal nodes by the same port, or by its mirror image."""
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
        if self.reversed_axes.any():  # The two ports of an axis differ in their lowest bit.
            ports = np.arange(len(wiring)) - wiring.first[wiring.source]
            is_mirrored = self.reversed_axes[wiring.source] >> (ports // 2) & 1
            links += (ports ^ is_mirrored) - ports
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


def _keeps_hosts(ranks: Ints, slots: Ints) -> bool:
    """Whether the chips of each host go to one host, in their order. `slots` are their places in a host."""
    first_of_host = np.arange(len(slots)) - slots
    return bool((slots[ranks] == slots).all() and (ranks - slots == ranks[first_of_host]).all())


def _numbered(representative: Ints, representatives: Ints) -> Ints:
    numbers = np.empty(len(representative), np.int32)
    numbers[representatives] = np.arange(len(representatives))
    return numbers[representative]
