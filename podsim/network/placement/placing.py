"""Named axes, placed on the physical ones."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.inputs.schema import choose
from podsim.network.placement.axes import (
    CORE,
    devices_counted,
    in_maxtext_order,
    share_slices,
    size_of,
    with_rest,
)
from podsim.network.placement.axes import Factors as Factors
from podsim.network.placement.fixed_orders import fixed_order
from podsim.network.placement.mesh_rules import share_sides
from podsim.network.placement.rings import ring_order
from podsim.network.placement.subpods import Subpod
from podsim.network.topologies.torus import Torus
from podsim.network.topology import SLICE, Topology


@dataclass(frozen=True, eq=False)
class Placement:
    """`grid` holds the rank of the chip at each place on the axes `names`.

    Without logical axes these are the physical ones. `grid.ravel()[i]` is the chip of device i.
    If the axes count devices and a chip has two, its rank is there twice.
    """

    topology: Topology
    names: tuple[str, ...]
    grid: Ints
    factors: tuple[Factors, ...] = ()
    """For each logical axis, unless the chips follow an order that factors do not describe."""
    subpod: Subpod | None = None
    """The chips of a job, or of a model's step on part of the pod. Logical axes then cover only those."""

    @classmethod
    def physical(cls, topology: Topology) -> Self:
        sizes = topology.physical_axes
        return cls(topology, tuple(sizes), np.arange(topology.chips).reshape(*sizes.values()))

    @classmethod
    def of(cls, topology: Topology, axes: Mapping[str, int | Factors], order: Ints | None = None) -> Self:
        """Place `axes`, each given by its factors, or by its size to go where JAX would put it.

        They may count chips or devices. With `order`, the logical grid is filled row-major with those chips.
        """
        axes = with_rest(topology, in_maxtext_order(axes) if order is None else axes)
        sizes = list(map(size_of, axes.values()))
        per_chip = devices_counted(topology, axes)
        if order is not None:
            return cls(topology, tuple(axes), order.repeat(per_chip).reshape(sizes))
        physical = topology.physical_axes | {CORE: per_chip}
        factors = _share_out(topology, physical, axes)
        by_place = [not isinstance(axis, int) for axis in axes.values()]
        grid = _lay_out(topology, physical, factors, as_ring=by_place)
        if not any(by_place) and (listed := _in_fixed_order(topology, grid, factors)) is not None:
            grid, factors = listed, _factors_of(physical, listed)
        return cls(topology, tuple(axes), grid // per_chip, tuple(factors))

    @property
    def per_chip(self) -> int:
        """How many places each chip has: its devices if the axes count those, or else 1."""
        return self.grid.size // (self.own_topology if self.has_axes else self.topology).chips

    @property
    def has_axes(self) -> bool:
        """Whether its axes are logical ones."""
        return self.grid.size < self.topology.chips or self.names != tuple(self.topology.physical_axes)

    @property
    def own_topology(self) -> Topology:
        """The chips that logical axes are laid on, as a pod of their own."""
        return self.subpod.topology if self.subpod else self.topology

    def taking(self, other: Self) -> Self:
        """With the axes that `other` has on `own_topology`."""
        grid = self.subpod.ranks[other.grid] if self.subpod else other.grid
        return replace(self, names=other.names, grid=grid, factors=other.factors)

    def alone(self) -> Self:
        """The same axes on `own_topology`, with its ranks."""
        if not self.subpod:
            return self
        if not self.has_axes:
            return self.physical(self.subpod.topology)
        order = np.argsort(self.subpod.ranks)
        grid = order[self.subpod.ranks.searchsorted(self.grid, sorter=order)]
        return replace(self, topology=self.subpod.topology, grid=grid, subpod=None)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.names, self.grid.shape, strict=True))

    def named(self, over: Sequence[str]) -> list[str]:
        """The logical or physical axes that `over` spells."""
        known = dict.fromkeys([*self.names, *self.topology.physical_axes])
        return [choose(name, known, "axis") for name in over]

    def groups(self, over: Sequence[str]) -> Ints:
        """The chips that differ only along `over`, as [group, place on over[0], place on over[1], ...]."""
        names = self.named(over)
        if len(set(names)) < len(names):
            raise InputError(f"{names} names an axis twice; give each once")
        frame = self if set(names) & set(self.names) else Placement.physical(self.topology)
        if not set(names) <= set(frame.names):
            problem = f"{names} mixes logical and physical axes"
            if hiding := set(names) & set(self.names) & set(self.topology.physical_axes):
                problem = f"{min(hiding)!r} is a logical axis here, and others are physical"
            raise InputError(f"{problem}; use axes of one kind")
        return groups_along(frame.grid, [frame.names.index(name) for name in names])

    def describe(self) -> list[dict[str, Any]]:
        """For each axis: where it lies, and the hops within a slice from each chip to the next on it."""
        rows = []
        for index, (name, size) in enumerate(self.sizes.items()):
            hops = self.topology.hops(self.grid.ravel(), np.roll(self.grid, -1, index).ravel())
            where = (
                " x ".join(f"{axis}:{n}" for axis, n in self.factors[index].items())
                if self.factors
                else "order"
            )
            rows.append(
                {
                    "axis": name,
                    "size": size,
                    "on": where,
                    "mean_hops": float(hops.mean()),
                    "max_hops": int(hops.max()),
                }
            )
        return rows


def groups_along(grid: Ints, axes: Sequence[int]) -> Ints:
    """The entries of `grid` that differ only along `axes`, as [group, place on axes[0], ...]."""
    return np.moveaxis(grid, axes, range(-len(axes), 0)).reshape(-1, *(grid.shape[axis] for axis in axes))


def _share_out(topology: Topology, physical: Factors, axes: Mapping[str, int | Factors]) -> list[Factors]:
    """The factors of every axis. Those given by size share the places that the others leave."""
    by_size = {name: axis for name, axis in axes.items() if isinstance(axis, int)}
    by_place = {name: axis for name, axis in axes.items() if not isinstance(axis, int)}
    shares = by_place | _share_by_size(topology, by_size, _places_left(physical, by_place))
    return [{axis: shares[name][axis] for axis in physical if shares[name].get(axis, 1) > 1} for name in axes]


def _places_left(sizes: Factors, taken: Mapping[str, Factors]) -> Factors:
    left = dict(sizes)
    for name, share in taken.items():
        for physical, factor in share.items():
            if left[physical] % factor:
                raise InputError(
                    f"{factor} does not divide the {left[physical]} places left on {physical}; "
                    "take a divisor, or another axis",
                    name,
                )
            left[physical] //= factor
    return left


def _share_by_size(topology: Topology, sizes: Mapping[str, int], left: Factors) -> dict[str, Factors]:
    """JAX's rules share out the sides of a torus. The axes of any other network go to the earliest."""
    sides = {axis: left[axis] for axis in (*topology.axes, CORE)} if isinstance(topology, Torus) else {}
    others = {axis: places for axis, places in left.items() if axis not in (*sides, SLICE)}
    shares = {name: {SLICE: slices} for name, slices in share_slices(sizes, left.get(SLICE, 1)).items()}
    for name, size in sizes.items():
        share = shares[name]
        for axis in others:
            share[axis] = math.gcd(size // math.prod(share.values()), others[axis])
            others[axis] //= share[axis]
    within = [size // math.prod(shares[name].values()) for name, size in sizes.items()]
    for name, parts in zip(sizes, share_sides(tuple(sides.values()), within), strict=True):
        shares[name] |= zip(sides, parts, strict=True)
    return shares


def _lay_out(topology: Topology, sizes: Factors, factors: list[Factors], as_ring: list[bool]) -> Ints:
    """The number of the device at each place, counted along the physical axes of `sizes`.

    Where logical axes split a physical one, the later takes neighbouring chips and the earlier strides.
    An axis goes through its chips in the order of a closed ring if `as_ring` says so, and otherwise by rank.
    """
    strides = {axis: math.prod(list(sizes.values())[index + 1 :]) for index, axis in enumerate(sizes)}
    left, grid = dict(sizes), np.zeros((), int)
    for share, ring in zip(factors, as_ring, strict=True):
        offsets, inner, closed = np.zeros((), int), [], []
        for axis, factor in share.items():
            if axis not in (SLICE, CORE):
                inner.append(factor)
                closed.append(topology.is_ring(axis) and left[axis] == sizes[axis])
            left[axis] //= factor
            offsets = np.add.outer(offsets, np.arange(factor) * left[axis] * strides[axis])
        if ring:
            # A ring stays in each chip and each slice as long as it can, so that it leaves them least often.
            offsets = offsets.reshape(share.get(SLICE, 1), -1, share.get(CORE, 1))[
                :, ring_order(inner, closed)
            ]
        grid = np.add.outer(grid, offsets.ravel())
    return grid


def _in_fixed_order(topology: Topology, grid: Ints, factors: list[Factors]) -> Ints | None:
    """`grid` with each slice's block refilled in the slice's fixed order, if it has one."""
    across = [share.get(SLICE, 1) for share in factors]
    within = [size // slices for size, slices in zip(grid.shape, across, strict=True)]
    per_chip = grid.size // topology.chips
    if [1, *(size for size in within if size > 1)][-1] % per_chip:
        return None  # Rows of an odd length would cut every other chip in two.
    in_chips = [*within[:-1], within[-1] // per_chip]
    order = (
        fixed_order(topology, in_chips) if isinstance(topology, Torus) else np.arange(topology.slice_chips)
    )
    if order is None:
        return None
    devices = np.add.outer(order * per_chip, np.arange(per_chip))
    return np.asarray(grid - grid % devices.size + np.tile(devices.reshape(within), across))


def _factors_of(sizes: Factors, grid: Ints) -> list[Factors]:
    """The factors that the axes of `grid` turn out to have. Empty if one lies otherwise, as on a diagonal."""
    factors = []
    for index, size in enumerate(grid.shape):
        places = np.sort(np.unravel_index(groups_along(grid, [index]), tuple(sizes.values())))
        distinct = 1 + np.count_nonzero(np.diff(places), axis=2).max(axis=1)
        if distinct.prod() != size:
            return []
        factors.append({axis: int(count) for axis, count in zip(sizes, distinct, strict=True) if count > 1})
    return factors
