"""The chips of a collective, and the rings that run through them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from podsim.arrays import Ints, divisors
from podsim.collectives.groups.cables import Cables
from podsim.collectives.groups.geometry import GroupGeometry
from podsim.collectives.schedule import AnyKind, Part, Schedule, Stage, adds, copies, from_spreading
from podsim.network import Topology

if TYPE_CHECKING:
    from podsim.cost.best_possible import NetworkBound
    from podsim.cost.loads import StepCost

MOST_DIRECT_MESSAGES = 2**16  # Along one axis. Past that, an axis is taken in several stages.
# An axis of up to the first length is one stage however many messages that is. One over the second never is.
ALWAYS_DIRECT, LONGEST_DIRECT = 40, 128


@dataclass(frozen=True, eq=False)
class Axis:
    """Parallel rings that hold each chip of a group once: `rings[r]` lists the indices along ring r."""

    group: Group
    rings: Ints
    must_close: bool = False
    direct: bool = False
    """Whether each chip sends straight to all the others of its ring, and not only to its neighbours."""

    def split(self, longest: int) -> list[Axis]:
        """Direct axes that together make up this one, from near chips to far ones.

        Only a prime length is over `longest`, and one that is far over stays a ring.
        """
        lengths = factors(self.rings.shape[1], longest)
        grid = self.rings.reshape(-1, *reversed(lengths))
        return [
            Axis(self.group, _lines(grid, -1 - index), direct=length <= LONGEST_DIRECT)
            for index, length in enumerate(lengths)
        ]

    @cached_property
    def crosses_slices(self) -> bool:
        slices = self.group.members[0, self.rings] // self.group.topology.slice_chips
        return bool((slices != slices[:, :1]).any())

    @cached_property
    def closed(self) -> bool:
        """Whether a ring's last chip sends to its first. Unless it must, only if that step is no longer."""
        if self.direct or self.rings.shape[1] <= 2:
            return False
        if self.must_close:
            return True
        ranks = self.group.members[:, self.rings]
        hops = self.group.topology.hops(ranks.ravel(), np.roll(ranks, -1, axis=2).ravel())
        hops = hops.reshape(-1, self.rings.shape[1])
        return bool(hops[:, -1].max() <= hops[:, :-1].max())

    @cached_property
    def step_cost(self) -> StepCost:
        """What it takes for all chips to send to their neighbours at once. On a direct axis, all are."""
        rings = self.rings
        if self.direct:
            behind, ahead = (rings[:, ends] for ends in np.triu_indices(rings.shape[1], 1))
        elif self.closed:
            behind, ahead = rings, np.roll(rings, -1, axis=1)
        else:
            behind, ahead = rings[:, :-1], rings[:, 1:]
        return self.group.cost_of(np.append(behind, ahead), np.append(ahead, behind))


@dataclass(frozen=True, eq=False)
class Group:
    """Equal groups of chips on a network, as an algorithm sees them.

    `grid[g]` holds the ranks of group g, with one dimension for each axis that the user named.
    A chip's index in its group is in row-major order.
    """

    topology: Topology
    grid: Ints
    root: int = 0
    """The index that a broadcast comes from, or that a reduce goes to."""

    @property
    def members(self) -> Ints:
        """Ranks, as [group, index]."""
        return self.grid.reshape(len(self.grid), -1)

    @property
    def size(self) -> int:
        return int(self.members.shape[1])

    @cached_property
    def geometry(self) -> GroupGeometry:
        return GroupGeometry(self.topology, self.members)

    @property
    def is_grid(self) -> bool:
        """Whether each group's chips form a grid in the pod, and are not scattered."""
        return self.geometry.grid is not None

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The axes as the user named them, in that order. Those of one chip are left out."""
        return self._axes_of(np.arange(self.size).reshape(self.grid.shape[1:]))

    @cached_property
    def physical_axes(self) -> tuple[Axis, ...]:
        """The axes of the grid that the chips form on a torus, or `single_ring`. On other networks, tiers."""
        if not self.geometry.on_torus:
            return self.lines
        return self.single_ring if self.geometry.grid is None else self._axes_of(self.geometry.grid)

    @cached_property
    def lines(self) -> tuple[Axis, ...]:
        """The axes of the chips' layout, in the order in which to reduce. A twist joins none of them."""
        layout = self.geometry.layout
        slices, *inner = (Axis(self, _lines(layout, axis)) for axis in range(layout.ndim))
        ordered = [*(inner if self.geometry.on_torus else reversed(inner)), slices]
        return tuple(axis for axis in ordered if axis.rings.shape[1] > 1)

    @cached_property
    def direct_axes(self) -> tuple[Axis, ...]:
        return self._made_direct(self.lines)

    @cached_property
    def flat_axes(self) -> tuple[Axis, ...]:
        """One direct axis through all of a group's chips in each slice, and one across the slices."""
        indices = self.geometry.layout.reshape(len(self.geometry.layout), -1)
        return self._made_direct([Axis(self, lines) for lines in (indices, indices.T) if lines.shape[1] > 1])

    @property
    def quickest_axes(self) -> tuple[Axis, ...]:
        """Rings on a torus. Elsewhere, all the chips of a tier are about as near as each other."""
        return self.physical_axes if self.geometry.on_torus else self.direct_axes

    @cached_property
    def single_ring(self) -> tuple[Axis, ...]:
        """One ring through all of a group's chips in each slice, and one across the slices."""
        if self.geometry.on_torus and not self.is_grid and len(self.grid) > 1:
            return self.axes
        return self._axes_of(self.geometry.rows[:, self.geometry.ring])

    @cached_property
    def closed_ring(self) -> tuple[Axis, ...]:
        """`single_ring`, closed however far its ends are apart."""
        return tuple(axis if axis.closed else replace(axis, must_close=True) for axis in self.single_ring)

    def rooted_at(self, root: int) -> Group:
        """The same groups with another root. They share what is known of their geometry."""
        rooted = replace(self, root=root)
        vars(rooted).update(geometry=self.geometry)
        return rooted

    @cached_property
    def reversed(self) -> Group:
        """The group with every link turned round. A broadcast over that, run backwards, is a reduce here."""
        cables = self.geometry.cables
        if not cables or np.array_equal(cables[1:], cables.reversed()[1:]):
            return self
        return self._with_cables(cables.reversed())

    @cached_property
    def without_slow_cables(self) -> Group:
        cables = self.geometry.cables
        healthy = self.geometry.cables_over(1 - 1e-9) if cables and self.topology.cable_speeds else None
        return (
            self._with_cables(healthy)
            if healthy and cables and len(healthy.rates) < len(cables.rates)
            else self
        )

    def _with_cables(self, cables: Cables) -> Group:
        group, geometry = replace(self), replace(self.geometry)
        vars(geometry).update(cables=cables)
        vars(group).update(geometry=geometry)
        return group

    def cost_of(self, sources: Ints, targets: Ints) -> StepCost:
        """What it takes for some indices to send to others at once, in every group."""
        # Numba is slow to import, and a run that only computes has no need of it.
        from podsim.cost.loads import step_cost

        return step_cost(self.topology, self.members[:, sources].ravel(), self.members[:, targets].ravel())

    def network_bound(self, kind: str) -> NetworkBound:
        """The time that no algorithm could beat for a collective of this kind."""
        from podsim.cost.best_possible import for_collective

        if kind not in self._network_bounds:
            self._network_bounds[kind] = for_collective(self.topology, kind, self.members, self.root)
        return self._network_bounds[kind]

    @cached_property
    def _network_bounds(self) -> dict[str, NetworkBound]:
        return {}

    def _made_direct(self, axes: Sequence[Axis]) -> tuple[Axis, ...]:
        """The axes as direct ones. Long ones are split, as messages grow with the square of the length."""
        longest = min(LONGEST_DIRECT, max(ALWAYS_DIRECT, MOST_DIRECT_MESSAGES // self.members.size))
        return tuple(part for axis in axes for part in axis.split(longest))

    def _axes_of(self, indices: Ints) -> tuple[Axis, ...]:
        lines = [_lines(indices, axis) for axis in range(indices.ndim)]
        joined = (self.topology.joined_rings(each, self.members) for each in lines if each.shape[1] > 1)
        return tuple(Axis(self, rings) for rings in joined)


def over_cables(
    kind: AnyKind, group: Group, spread: Callable[[Group], Sequence[Stage]], parts: Sequence[Part] = ()
) -> Schedule:
    """`from_spreading`, for stages that `spread` lays along a group's cables."""
    mirrored = spread(group.reversed) if adds(kind) else ()
    is_known = mirrored and (group.reversed is group or not copies(kind))
    return from_spreading(kind, mirrored if is_known else spread(group), parts, mirrored)


def factors(number: int, longest: int) -> list[int]:
    """Few and even factors of `number`, of which only a prime is over `longest`.

    >>> factors(1152, 40), factors(12, 2), factors(262, 40)
    ([32, 36], [2, 2, 3], [2, 131])
    """
    proper = divisors(number)[1:-1]
    if number <= longest or not proper:
        return [number]
    even = number ** (1 / math.ceil(math.log(number, longest)))
    first = min(proper, key=lambda each: (each > longest, abs(each - even)))
    return sorted([first, *factors(number // first, longest)])


def _lines(indices: Ints, axis: int) -> Ints:
    return np.moveaxis(indices, axis, -1).reshape(-1, indices.shape[axis])
