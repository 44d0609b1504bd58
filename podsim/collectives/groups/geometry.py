"""How the chips of a group lie in the network. All arrays hold indices in the group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.collectives.groups.cables import Cables, cables_among
from podsim.network import Topology
from podsim.network.placement.rings import ring_order
from podsim.network.topologies.torus import Torus

MOST_WITH_DISTANCES = 5000  # The table grows with the square of the chips. More are taken in order of rank.


@dataclass(frozen=True, eq=False)
class GroupGeometry:
    """`members` holds ranks, as [group, index]. A node is a chip's index in its row of `rows`."""

    topology: Topology
    members: Ints

    @property
    def on_torus(self) -> bool:
        """Whether the pod is a torus or a mesh, whose axes are rings or lines. Others' axes are tiers."""
        return isinstance(self.topology, Torus)

    @cached_property
    def grid(self) -> Ints | None:
        """The indices as [slice, *axes of the pod], if every group is the same kind of grid."""
        by_rank = np.argsort(self.members[0])
        ranks = self.members[:, by_rank]
        where = np.unravel_index(ranks, (self.topology.slices, *self.topology.slice_axes.values()))
        sizes = [len(np.unique(coordinate[0])) for coordinate in where]
        if np.prod(sizes) != len(by_rank):
            return None
        for axis, coordinate in enumerate(where):
            along = np.moveaxis(coordinate.reshape(-1, *sizes), axis + 1, -1).reshape(
                len(ranks), -1, sizes[axis]
            )
            if (along != along[:, :1]).any():
                return None
        return by_rank.reshape(sizes)

    @cached_property
    def rows(self) -> Ints:
        """The indices as [slice, node], or as one row if the chips form no grid."""
        if self.grid is not None:
            return self.grid.reshape(len(self.grid), -1)
        return (self._along_the_pod() if len(self.members) == 1 else np.arange(self.members.shape[1]))[None]

    @cached_property
    def layout(self) -> Ints:
        """The indices as [slice, ...], along the pod's axes or else by tier, with the nearest chips last."""
        is_tiered = self.grid is not None and sum(side > 1 for side in self.grid.shape[1:]) > 1
        if is_tiered or not self._uses_distances:
            return self.rows if self.grid is None else self.grid
        # SciPy's graphs and Numba are slow to import, and tori need neither for this.
        from podsim.collectives.groups.nearness import tiers

        found = tiers(self._distances(self.topology.healthy))
        return self.rows[:, self.ring if found is None else found]

    @cached_property
    def ring(self) -> Ints:
        """The nodes, in an order whose steps are short."""
        if self._uses_distances:
            from podsim.collectives.groups.nearness import short_ring

            return short_ring(self._distances(self.topology))
        if self.on_torus and self.grid is not None:
            return ring_order(self.grid.shape[1:], [False] * (self.grid.ndim - 1))
        return np.arange(self.rows.shape[1])

    @cached_property
    def cables(self) -> Cables | None:
        """The links between the nodes, if those alone join them all. A cable at half speed is avoided."""
        return self.cables_over(0.5)

    def cables_over(self, speed: float) -> Cables | None:
        return cables_among(self.topology, self.members[:, self.rows].reshape(-1, self.rows.shape[1]), speed)

    @property
    def _uses_distances(self) -> bool:
        return not self.on_torus and 3 < self.rows.shape[1] <= MOST_WITH_DISTANCES

    def _distances(self, topology: Topology) -> Floats:
        from podsim.collectives.groups.nearness import distances

        return distances(topology, self.members[0, self.rows[0]])

    def _along_the_pod(self) -> Ints:
        """Scattered chips, in the order in which a ring through the whole pod meets them."""
        topology = self.topology
        if not self.on_torus:
            return np.argsort(self.members[0])
        slices, ranks = np.divmod(self.members[0], topology.slice_chips)
        ring = ring_order(
            list(topology.slice_axes.values()), list(map(topology.is_ring, topology.slice_axes))
        )
        return np.lexsort([np.argsort(ring)[ranks], slices])
