"""Networks that are no grid: any chips and switches, with any links between them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.network.topology import Topology
from podsim.network.wiring import Wiring


class Edges(NamedTuple):
    """The directed links of one slice. Its nodes are its chips, and then its switches."""

    source: Ints
    target: Ints
    kind: Ints
    bandwidth: Floats
    """NaN where the link has that of its kind, and so too for its latency."""
    latency: Floats


@dataclass(frozen=True, eq=False, repr=False)
class GraphNetwork(Topology):
    """`levels` are the axes of its ranks, such as groups, boards in a group, and places on a board."""

    name: str
    levels: Mapping[str, int]
    switches: tuple[str, ...]
    edge_kinds: tuple[str, ...]
    edges: Edges

    @property
    def slice_axes(self) -> dict[str, int]:
        return dict(self.levels)

    @property
    def slice_name(self) -> str:
        return f"{self.name} of {self.slice_chips:,}"

    @property
    def slice_switches(self) -> int:
        return len(self.switches)

    @property
    def kinds(self) -> tuple[str, ...]:
        return self.edge_kinds

    @property
    def has_own_rates(self) -> bool:
        return not np.isnan(self.edges.bandwidth).all()

    def healthy_wiring(self) -> Wiring:
        edges, nodes = self.edges, np.array([self.nodes_of(index) for index in range(self.slices)])
        source, target = nodes[:, edges.source].ravel(), nodes[:, edges.target].ravel()
        order = np.argsort(source, kind="stable")
        edge = order % len(edges.source)
        bandwidth, latency = (
            np.where(np.isnan(own), of_kind[edges.kind], own)[edge]
            for own, of_kind in zip((edges.bandwidth, edges.latency), self.kind_speeds, strict=True)
        )
        copies = [f"{name} in slice {index}" for index in range(1, self.slices) for name in self.switches]
        return Wiring(
            self.chips,
            self.kinds,
            source=source[order],
            target=target[order],
            kind=edges.kind[edge],
            bandwidth=bandwidth,
            latency=latency,
            direction=np.sign(target - source)[order],
            wraps=np.zeros(len(order), bool),
            names=(*self.switches, *copies),
        )

    def hops(self, sources: Ints | int, targets: Ints) -> Ints:
        found = self._distances[sources % self.slice_chips, targets % self.slice_chips]
        return np.asarray(found, np.int64)

    @cached_property
    def _distances(self) -> Ints:
        """The hops between the chips of a slice, as [source, target]."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.network.routing.detours import hops_from

        chips = self.slice_chips
        table = np.empty((chips, chips), np.uint16)
        for chip in range(chips):
            table[chip] = hops_from(self.healthy.wiring, chip)[:chips]
        return table
