"""The slices that a plan can put a step on."""

from typing import Any

from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.network.families import FAMILIES
from podsim.network.topologies.slices import shapes_of
from podsim.network.topologies.torus import can_twist, show_shape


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
