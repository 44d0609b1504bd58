"""The kinds of parallelism, and the device at each place on them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.inputs.errors import InputError
from podsim.inputs.schema import choose
from podsim.network.placement.axes import role_of
from podsim.network.placement.placing import Placement
from podsim.workloads.transformer.models.architecture import Architecture

_MAXTEXT_NAMES = {"stage": "pipeline", "fsdp_transpose": "fsdp", "model": "tensor"}
WITHIN_A_SLICE = ("expert", "context", "tensor_transpose", "tensor")
"""The axes that talk too much for the network between slices."""


class Layout(NamedTuple):
    """The number of devices along each kind of parallelism, from the one that talks least."""

    pipeline: int = 1
    data: int = 1
    fsdp: int = 1
    expert: int = 1
    context: int = 1
    tensor_transpose: int = 1
    tensor: int = 1

    @lru_cache(maxsize=2**12)  # noqa: B019 (a search asks for each of a few sizes a million times)
    def size(self, *axes: str) -> int:
        return math.prod(getattr(self, axis) for axis in axes)

    @property
    def splits_multiplies(self) -> bool:
        return self.size("tensor_transpose", "tensor") > 1

    def expert_fault(self, model: Architecture) -> str:
        """Why the model's experts cannot be laid out so, or nothing if they can."""
        if self.expert > 1 and not model.experts:
            return (
                f"`expert` is {self.expert}, but the model has no experts; give those chips to another axis"
            )
        if model.experts and model.experts.count % self.expert:
            return f"`expert` is {self.expert}, but there are {model.experts.count} experts; take a divisor"
        return ""


class DeviceGrid(NamedTuple):
    """`grid` holds the chip of the device at each place on the axes of a `Layout`."""

    grid: Ints
    notes: list[str]

    @property
    def layout(self) -> Layout:
        return Layout(*self.grid.shape)


def place_devices(placement: Placement, axes: Sequence[str], suits: Callable[[Layout], bool]) -> DeviceGrid:
    """Read a placement's axes as those of a step that knows `axes`.

    If they count chips of two devices, each pair doubles the first of `axes` that `suits` the step.
    Those that the scenario uses are tried first.
    """
    topology = placement.topology
    grid = _by_kind(placement, axes)
    slices = grid // topology.slice_chips
    notes = [
        f"`{axis}` crosses slices, which is slow"
        for axis in WITHIN_A_SLICE
        if np.ptp(slices, axis=Layout._fields.index(axis)).any()
    ]
    per_chip = (topology.chip.devices if topology.chip else 1) // placement.per_chip
    if per_chip == 1:
        return DeviceGrid(grid, notes)
    chips = Layout(*grid.shape)
    ranked = sorted((axis for axis in axes if axis != "pipeline"), key=lambda axis: chips.size(axis) == 1)
    doubled = {axis: chips._replace(**{axis: per_chip * chips.size(axis)}) for axis in ranked}
    axis = next((axis for axis in ranked if suits(doubled[axis])), ranked[0])
    note = f"each chip's {per_chip} devices shard its work, which makes `{axis}` {doubled[axis].size(axis)}"
    return DeviceGrid(grid.repeat(per_chip, Layout._fields.index(axis)), [*notes, note])


def _by_kind(placement: Placement, known: Sequence[str]) -> Ints:
    """The placement's grid with a dimension for each field of a `Layout`, such as ici_fsdp x dcn_fsdp."""
    sizes = {name: size for name, size in placement.sizes.items() if size > 1}
    roles = [role_of(name) for name in sizes]
    if len(set(roles)) < len(roles):
        raise InputError(f"`axes` spells one axis in two ways, in {', '.join(sizes)}; keep one")
    kinds = [choose(_MAXTEXT_NAMES.get(role, role), known, "axis of this step") for _, role in roles]
    order = sorted(range(len(kinds)), key=lambda at: (Layout._fields.index(kinds[at]), roles[at][0] != "dcn"))
    shape = [
        math.prod(size for size, kind in zip(sizes.values(), kinds, strict=True) if kind == field)
        for field in Layout._fields
    ]
    return placement.grid.reshape(list(sizes.values())).transpose(order).reshape(shape)
