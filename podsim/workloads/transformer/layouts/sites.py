"""Every place for a layout: each network that it may have, and each way to share that one's physical axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from podsim.arrays import Ints, divisors
from podsim.network import SLICE, Topology, Torus
from podsim.network.placement.axes import CORE, Factors, device_axes
from podsim.workloads.transformer.layout import WITHIN_A_SLICE, Layout


@dataclass(frozen=True, eq=False)
class Sites:
    """Site i is on `topologies[network[i]]`. All of those have the same chips, and axes of the same names.

    Where logical axes share a physical one, the later in a `Layout` takes neighbouring chips.
    """

    topologies: Sequence[Topology]
    network: Ints
    factors: dict[str, Ints]
    """For each logical axis of more than one device, its places as [physical axis, site]."""

    @classmethod
    def of(cls, topologies: Sequence[Topology], layout: Layout) -> Self:
        """All but mirror images, and those in which a talkative axis crosses slices."""
        network = np.arange(len(topologies))
        left = np.array([list(_physical(topology).values()) for topology in topologies])
        factors: dict[str, Ints] = {}
        sizes = {name: size for name, size in layout._asdict().items() if size > 1}
        for name in reversed(sizes):
            if len(factors) == len(sizes) - 1:
                site, taken = np.arange(len(left)), left
            else:
                ways = _factorings(sizes[name], left.shape[1])
                ways = ways[(np.lcm.reduce(left, initial=1) % ways == 0).all(axis=1)]
                site, way = np.nonzero((left[:, None] % ways == 0).all(axis=2))
                taken = ways[way]
            if name in WITHIN_A_SLICE:
                site, taken = site[taken[:, 0] == 1], taken[taken[:, 0] == 1]
            network, left = network[site], left[site] // taken
            factors = {name: taken.T} | {other: places[:, site] for other, places in factors.items()}
        return cls(topologies, network, factors)._without_mirror_images()

    def __len__(self) -> int:
        return len(self.network)

    @cached_property
    def physical_axes(self) -> list[str]:
        """The axis across slices, those of a slice, and the one across a chip's devices."""
        return list(_physical(self.topologies[0]))

    def axes(self, site: int) -> dict[str, Factors]:
        """As a scenario has them."""
        return {
            name: {axis: int(n) for axis, n in zip(self.physical_axes, taken[:, site], strict=True) if n > 1}
            for name, taken in self.factors.items()
        }

    def _without_mirror_images(self) -> Self:
        """Two equal sides of a grid can trade places. The tiers of another network cannot."""
        keep = np.ones(len(self), bool)
        grids = [topology for topology in self.topologies if isinstance(topology, Torus)]
        for side in range(len(grids[0].shape) - 1 if grids else 0):
            alike = [len({(grid.shape[at], grid.wrap[at]) for at in (side, side + 1)}) == 1 for grid in grids]
            order = np.zeros(len(self), int)
            for taken in self.factors.values():
                order = np.where(order, order, taken[side + 1] - taken[side + 2])
            keep &= (order >= 0) | ~np.take(alike, self.network)
        factors = {name: taken[:, keep] for name, taken in self.factors.items()}
        return type(self)(self.topologies, self.network[keep], factors)


def _physical(topology: Topology) -> Factors:
    return {SLICE: topology.slices, **topology.slice_axes, CORE: device_axes(topology).get(CORE, 1)}


@cache
def _factorings(number: int, parts: int) -> Ints:
    """The ordered ways to write `number` as a product of `parts` factors, one in each row."""
    if parts == 1:
        return np.array([[number]])
    rests = {first: _factorings(number // first, parts - 1) for first in divisors(number)}
    return np.concatenate([np.insert(rest, 0, first, axis=1) for first, rest in rests.items()])
