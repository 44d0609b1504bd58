"""Logical axes as users write them: for a scenario, a job or a model's step."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from podsim.arrays import Ints
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import Count, choose, split_names
from podsim.network import Topology
from podsim.network.placement.axes import Factors, device_axes
from podsim.network.placement.placing import Placement
from podsim.network.placement.subpods import Subpod
from podsim.steps.base import Name
from podsim.steps.context import Context

AxisSpec = Annotated[
    Count | Literal[-1] | tuple[str, ...] | dict[str, Count],
    BeforeValidator(split_names, json_schema_input_type=int | str | list[str] | dict[str, int]),
]
"""A size, -1 for the devices that are left, whole physical axes, or its places on each physical axis."""
AxesSpec = Annotated[dict[Name, AxisSpec], Field(max_length=16)]


def place_axes(topology: Topology, axes: Mapping[str, AxisSpec], order: Ints | None = None) -> Placement:
    if not axes:
        return Placement.physical(topology)
    with at("axes"):
        read = {name: _axis(name, axis, topology, order is not None) for name, axis in axes.items()}
        return Placement.of(topology, read, order)


def with_own_axes(context: Context, axes: Mapping[str, AxisSpec]) -> Context:
    """The context in which "all chips" and the logical axes mean those of `context.chips` alone."""
    pod = context.topology
    if len(context.ranks) == pod.chips:
        return replace(context, placement=place_axes(pod, axes), chips=None)
    subpod = Subpod.of(pod, context.ranks)
    placement = replace(Placement.physical(pod), subpod=subpod)
    if axes:
        placement = placement.taking(place_axes(subpod.topology, axes))
    return replace(context, placement=placement, chips=subpod.ranks)


def _axis(name: str, axis: AxisSpec, topology: Topology, has_order: bool) -> int | Factors:
    sizes = device_axes(topology)
    with at(name):
        if name.lower() == "all":
            raise InputError(f"{name!r} already names chips in `over`; give the logical axis another name")
        if isinstance(axis, int):
            return axis
        if has_order:
            raise InputError("`order` already places this axis; give only its size")
        names = [choose(physical, sizes, "axis") for physical in axis]
        places = axis.values() if isinstance(axis, dict) else [sizes[physical] for physical in names]
        return dict(zip(names, places, strict=True))
