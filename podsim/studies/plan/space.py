"""Where a plan can put a step: slices, layouts and placements."""

import math
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from podsim.chip import Chip
from podsim.cost.paces import Axes
from podsim.inputs.errors import InputError
from podsim.network import SLICE, Topology, Torus
from podsim.network.axes import CORE, Factors
from podsim.network.families import FAMILIES
from podsim.network.slices import shapes_of
from podsim.network.torus import can_twist, show_shape
from podsim.workloads.transformer.layout import WITHIN_A_SLICE, Layout


def slices(chip: Chip, chips: int) -> list[dict[str, Any]]:
    """The topologies of `chips` chips, without their `chip`: one slice, or else several whole pods."""
    pod = (chip.ici.pod_chips or chips) if chip.ici else 1
    count, rest = divmod(chips, min(chips, pod))
    if rest:
        raise InputError(f"{chips:,} chips are not whole {chip.name} pods of {pod:,}; try {count * pod}")
    return [each | ({"slices": count} if count > 1 else {}) for each in _wirings(chip, chips // count)]


def _wirings(chip: Chip, chips: int) -> list[dict[str, Any]]:
    """The networks that one slice can have."""
    if chip.ici and chip.ici.family and chips > 1:
        FAMILIES.find(chip.ici.family).expand(chips)  # This refuses a size that the family lacks.
        return [{"graph": {chip.ici.family: chips}}]
    if not (shapes := shapes_of(chip, chips)):
        largest = min(2 * chips, (chip.ici and chip.ici.pod_chips) or 2 * chips)
        offered = [size for size in range(-(-chips // 2), largest + 1) if shapes_of(chip, size)]
        near = sorted(offered, key=lambda size: abs(size - chips))[:2]
        raise InputError(f"no {chip.name} slice has {chips:,} chips; try {' or '.join(map(str, near))}")
    twisted = [shape for shape in shapes if chip.ici and chip.ici.twist and can_twist(shape)]
    return [{"shape": show_shape(shape)} for shape in shapes] + [
        {"shape": show_shape(shape), "twist": True} for shape in twisted
    ]


def layouts(devices: int, limits: Mapping[str, int]) -> list[Layout]:
    """Every layout over the axes of `limits`, with at most so many devices on each."""
    partial: list[tuple[dict[str, int], int]] = [({}, devices)]
    for axis, most in limits.items():
        partial = [
            (sizes | {axis: size}, left // size)
            for sizes, left in partial
            for size, _ in _factorings(left, 2)
            if size <= most
        ]
    return [Layout(**sizes) for sizes, left in partial if left == 1]


def paired_axis(layout: Layout) -> str:
    """The axis that gets each chip's two devices: the one that talks most, of those that can."""
    return next(axis for axis in reversed(Layout._fields) if layout.size(axis) % 2 == 0)


def placements(topology: Topology, layout: Layout) -> list[Axes]:
    """Every way to share the physical axes among the logical ones, but for mirror images."""
    sizes = topology.physical_axes
    logical = {name: size for name, size in layout._asdict().items() if size > 1}
    paired = paired_axis(layout) if math.prod(layout) > topology.chips else None
    if paired:
        logical[paired] //= 2
    # Equal sides of a grid can trade places. The tiers of another network cannot.
    alike = topology.axes if isinstance(topology, Torus) else ()
    kinds = [("" if axis in alike else axis, size, topology.is_ring(axis)) for axis, size in sizes.items()]
    found: dict[Any, Axes] = {}
    for axes in _share(sizes, logical):
        if not any(SLICE in axes.get(name, ()) for name in WITHIN_A_SLICE):
            columns = ([factors.get(axis, 1) for factors in axes.values()] for axis in sizes)
            found.setdefault(str(sorted(zip(kinds, columns, strict=True))), axes)
    return [axes | {paired: axes[paired] | {CORE: 2}} if paired else axes for axes in found.values()]


def _share(left: Factors, logical: dict[str, int]) -> Iterator[Axes]:
    if not logical:
        yield {}
        return
    (name, size), *others = logical.items()
    for parts in _factorings(size, len(left)):
        taken = dict(zip(left, parts, strict=True))
        if all(left[axis] % part == 0 for axis, part in taken.items()):
            for rest in _share({axis: left[axis] // part for axis, part in taken.items()}, dict(others)):
                yield {name: {axis: part for axis, part in taken.items() if part > 1}} | rest


@cache
def _factorings(number: int, parts: int) -> list[tuple[int, ...]]:
    """The ordered ways to write `number` as a product of `parts` factors."""
    if parts == 1:
        return [(number,)]
    divisors = [divisor for divisor in range(1, number + 1) if number % divisor == 0]
    return [(first, *rest) for first in divisors for rest in _factorings(number // first, parts - 1)]
