"""The slices that Cloud TPU offers: their shapes, and how they wrap."""

import itertools
import math
from collections.abc import Sequence

from podsim.arrays import divisors
from podsim.chip import Chip
from podsim.inputs.errors import InputError

CUBE = 4  # Optical switches join cubes of 4x4x4 chips, and give a slice of whole cubes its wrap links.


def default_wrap(chip: Chip | None, shape: Sequence[int]) -> tuple[bool, ...]:
    """Which axes wrap in a real slice. Sources are listed in docs/reference/topologies.md."""
    ici = chip.ici if chip else None
    if ici is None or ici.wrap == "always":
        return (True,) * len(shape)
    if ici.wrap == "cubes":
        return (len(shape) >= 3 and all(size % CUBE == 0 for size in shape),) * len(shape)
    # A shape larger than the pod is hypothetical, and wraps as a pod does.
    full = [size >= (ici.pod_side or 0) for size in shape]
    return tuple(full) if ici.wrap == "full_axis" else (all(full),) * len(shape)


def is_small(chip: Chip, shape: Sequence[int]) -> bool:
    """Whether a real slice of this shape has no wrap links, and no more chips than a cube."""
    return math.prod(shape) <= CUBE**3 and not any(default_wrap(chip, shape))


def grid_shapes(chips: int, axes: int) -> list[tuple[int, ...]]:
    """Every grid of so many chips, most nearly cubic (or square) first."""
    shapes = [
        (*shorter, chips // math.prod(shorter))
        for shorter in itertools.combinations_with_replacement(divisors(chips), axes - 1)
        if chips % math.prod(shorter) == 0 and chips // math.prod(shorter) >= max(shorter, default=1)
    ]
    return sorted(shapes, key=lambda shape: (sum(shape), shape))


def shapes_of(chip: Chip, chips: int) -> list[tuple[int, ...]]:
    """The shapes that a slice of so many of this chip can have."""
    shapes = grid_shapes(chips, chip.ici.axes if chip.ici else 1)
    if chip.ici and chip.ici.wrap == "cubes":
        if chips >= CUBE**3:
            return [shape for shape in shapes if all(side % CUBE == 0 for side in shape)]
        # A host is a 2x2x1 tray, and a slice within one cube is a power of two.
        return [(2, 2, 1) if chips == 4 else shapes[0]] if chips.bit_count() == 1 else []
    if chip.ici and chip.ici.pod_side:
        return shapes[:1] if chips.bit_count() == 1 else []
    return shapes


def cloud_shape(chip: Chip, number: int) -> tuple[int, ...]:
    """The shape taken for a Cloud name such as v5p-128, whose number counts cores or chips."""
    each = chip.cores if chip.cores_in_name else 1
    limit = (chip.ici.pod_chips if chip.ici else 1) or number
    fits = number % each == 0 and 0 < number // each <= limit
    if not (shapes := shapes_of(chip, number // each) if fits else []):
        raise InputError(
            f"there is no slice {chip.name}-{number}: the number counts {'cores' if each > 1 else 'chips'}, "
            f"up to {limit * each:,}; give a size that Cloud offers, or a shape as in {chip.name}-4x4"
        )
    return shapes[0]
