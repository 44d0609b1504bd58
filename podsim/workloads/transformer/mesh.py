"""Work and transfers along the axes of a layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.chip import Cost
from podsim.collectives import Kind
from podsim.inputs.errors import at
from podsim.network.placement.placing import groups_along
from podsim.program import Groups, Program, Work
from podsim.steps.context import Context
from podsim.steps.host import host_copy
from podsim.workloads.transformer.layout import Layout


@dataclass(frozen=True, eq=False)
class Mesh:
    """`grid` holds the chip of each device, by its place in a `Layout`. Sizes and costs are one device's.

    Each method gives a program, which is empty if there is nothing to do.
    """

    context: Context
    grid: Ints
    known: dict[tuple[str, ...], Groups] = field(default_factory=dict)

    def stages(self, stages: Sequence[int]) -> Self:
        """The devices of some of the pipeline's stages."""
        return type(self)(self.context, self.grid[list(stages)])

    @cached_property
    def layout(self) -> Layout:
        return Layout(*self.grid.shape)

    def work(self, name: str, kind: str, *costs: Cost) -> Program:
        """Kernels with one cost for all devices, or one for each place on the expert axis."""
        times, sizes = [cost.seconds for cost in costs], [cost.hbm_bytes for cost in costs]
        if not any(times):
            return ()
        seconds: float | Floats = times[0]
        hbm_bytes: float | Floats = float(sizes[0] * self.per_chip)
        if len(set(times)) > 1:
            seconds, hbm_bytes = self._by_chip(np.maximum, times), self._by_chip(np.add, sizes)
        slowest = costs[times.index(max(times))]
        return (
            Work(
                name=name,
                kind=kind,
                chips=self._chips,
                seconds=seconds,
                hbm_bytes=hbm_bytes,
                flops=slowest.flops * self.per_chip,
                detail={"binds": slowest.binds},
            ),
        )

    def offload(self, size: int, back: bool) -> Program:
        with at("offload"):
            context = replace(self.context, chips=self._chips)
            return host_copy(context, size * self.per_chip, "offload", "reload" if back else "offload")

    def collective(self, kind: Kind, size: float, over: Sequence[str], name: str) -> Program:
        if not size or self.layout.size(*over) == 1:
            return ()
        return (self.context.collective(kind, round(size), self.group(over), name),)

    def all_to_all(self, size: int, over: Sequence[str], name: str, among: int | None = None) -> Program:
        """Among all the devices along `over`, or else in runs of `among` of them, which share a cache."""
        if (among or self.layout.size(*over)) == 1:
            return ()
        group = self.group(over)
        if among:
            group = self.context.group_of(group.members.reshape(-1, among), "cache shards")
        return (self.context.all_to_all(size, group, name),)

    def round_experts_and_back(self, size: int, name: str) -> tuple[Program, Program]:
        """Every place on the expert axis gathers all `size` bytes of tokens, and the results are summed."""
        there = self.collective("all_gather", size, ["expert"], f"{name} dispatch")
        return there, self.collective("reduce_scatter", size, ["expert"], f"{name} combine")

    def to_experts_and_back(self, sent: Sequence[int], name: str) -> tuple[Program, Program]:
        """The two all-to-alls in which each device sends `sent[i]` bytes to place i on the expert axis."""
        over, names = ["expert"], (f"{name} dispatch", f"{name} combine")
        if len(set(sent)) == 1:
            return self.all_to_all(sum(sent), over, names[0]), self.all_to_all(sum(sent), over, names[1])
        matrix = np.tile(sent, (len(sent), 1))
        there, back = (
            self.context.all_to_all(self.context.interned(each), self.group(over), label)
            for each, label in zip((matrix, matrix.T), names, strict=True)
        )
        return (there,), (back,)

    def round_the_ring(self, size: int, axis: str, name: str) -> Program:
        """A message from each device to the next along `axis`."""
        rings = self.group([axis]).members
        return (self.context.permute(rings.ravel(), np.roll(rings, -1, axis=1).ravel(), size, name),)

    def between_stages(self, size: int, sources: Sequence[int], shift: int, name: str) -> Program:
        """A message from each device of the stages `sources` to its like, `shift` stages on."""
        if not sources:
            return ()
        targets = [(stage + shift) % len(self.grid) for stage in sources]
        return (
            self.context.permute(self.grid[list(sources)].ravel(), self.grid[targets].ravel(), size, name),
        )

    def group(self, over: Sequence[str]) -> Groups:
        axes = tuple(axis for axis in over if self.layout.size(axis) > 1)
        if axes not in self.known:
            grid = groups_along(self.grid, [Layout._fields.index(axis) for axis in axes]) if axes else None
            self.known[axes] = self.context.group_along(
                self.grid.reshape(-1, 1) if grid is None else grid, axes
            )
        return self.known[axes]

    @cached_property
    def _ranks(self) -> Ints:
        return np.flatnonzero(np.bincount(self.grid.ravel()))

    @property
    def _chips(self) -> Ints | None:
        return None if len(self._ranks) == self.context.topology.chips else self._ranks

    @property
    def per_chip(self) -> int:
        return self.grid.size // len(self._ranks)

    def _by_chip(self, combine: np.ufunc, by_expert_place: list[float]) -> float | Floats:
        values = np.zeros(self.context.topology.chips)
        chips = np.moveaxis(self.grid, Layout._fields.index("expert"), -1).ravel()
        combine.at(values, chips, np.resize(by_expert_place, len(chips)))
        return values
