"""A step's least time at every site of a layout: each slice shape, and each placement of the axes on it."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Floats
from podsim.cost.paces import Axes, Way, least_passing, least_sending, small_steps
from podsim.cost.placements import PlacementBounds
from podsim.network import SLICE, Topology
from podsim.network.axes import CORE
from podsim.network.placement import Placement
from podsim.program import Program, Transfer, Work
from podsim.program.transfers import GroupTransfer, Permutation
from podsim.program.visitor import Chain
from podsim.steps import Context
from podsim.studies.plan import space
from podsim.workloads.transformer.layout import Layout
from podsim.workloads.transformer.mesh import Mesh


class Site(NamedTuple):
    """`spec` and `axes` are as a scenario has them."""

    spec: dict[str, Any]
    topology: Topology
    axes: Axes


class Sites:
    """A program has no routes, so one that is made on `mesh` serves for every site."""

    def __init__(self, topologies: Sequence[tuple[dict[str, Any], Topology]], layout: Layout) -> None:
        self.topologies, self.layout = topologies, layout

    def least(self, program: Program) -> float:
        """A lower bound for them all, which is far quicker to find than the sites are."""
        return float(_AtBest(self.mesh.context.topology).after(program, np.zeros(1))[0])

    def times(self, program: Program) -> list[tuple[float, float, Site]]:
        """For each site, a true lower bound and a guess."""
        bounds, guesses = self._bounds.of(program).tolist() if self.all else ([], [])
        return list(zip(bounds, guesses, self.all, strict=True))

    @cached_property
    def all(self) -> list[Site]:
        return [
            Site(spec, topology, axes)
            for spec, topology in self.topologies
            for axes in space.placements(topology, self.layout)
        ]

    @cached_property
    def mesh(self) -> Mesh:
        topology, layout = self.topologies[0][1], self.layout
        context, chips = Context(Placement.physical(topology)), np.arange(topology.chips)
        if math.prod(layout) == topology.chips:
            return Mesh(context, chips.reshape(layout))
        axis = space.paired_axis(layout)
        grid = chips.reshape(layout._replace(**{axis: layout.size(axis) // 2}))
        return Mesh(context, grid.repeat(2, Layout._fields.index(axis)))

    @cached_property
    def _bounds(self) -> PlacementBounds:
        def between_chips(axes: Axes) -> Axes:
            return {name: {axis: on[axis] for axis in on if axis != CORE} for name, on in axes.items()}

        return _WithDelays([(site.topology, between_chips(site.axes)) for site in self.all])


class _AtBest(Chain):
    """Every transfer has its links to itself, and the best place for them."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology

    def after_work(self, work: Work, times: Floats) -> Floats:
        return times + (work.seconds if isinstance(work.seconds, float) else work.seconds.max())

    def after_transfer(self, transfer: Transfer, times: Floats) -> Floats:
        chip = self.topology.chip
        if isinstance(transfer, Permutation) and not transfer.is_empty:
            return times + least_passing(self.topology, transfer.size)
        if not (isinstance(transfer, GroupTransfer) and chip and chip.ici):
            return times
        sending = least_sending(self.topology, transfer.kind, transfer.size, transfer.groups.size)
        return times + chip.ici.launch + sending


class _WithDelays(PlacementBounds):
    """Small collectives are mostly fixed costs: a launch, and in the guess their steps and hops."""

    def __init__(self, sites: Sequence[tuple[Topology, Axes]]) -> None:
        super().__init__(sites)
        self.steps: dict[tuple[str, ...], Floats] = {}

    def after_transfer(self, transfer: Transfer, times: Floats) -> Floats:
        chip = self.sites[0][0].chip
        if not (isinstance(transfer, GroupTransfer) and chip and chip.ici):
            return super().after_transfer(transfer, times)
        steps, hops = self._steps(transfer.groups.axes)
        delay = hops * chip.ici.latency + (0 if transfer.kind == "all_to_all" else steps * chip.ici.step)
        phases = 2 if transfer.kind == "all_reduce" else 1
        return super().after_transfer(transfer, times + chip.ici.launch + np.outer([0, phases], delay))

    def _steps(self, over: tuple[str, ...]) -> Floats:
        if over not in self.steps:
            each = [small_steps(topology, axes, over) if over else (0, 0) for topology, axes in self.sites]
            self.steps[over] = np.transpose(each)
        return self.steps[over]

    def _seconds(self, transfer: GroupTransfer, way: Way) -> Floats:
        """Groups that are only part of an axis count as free."""
        if not (over := transfer.groups.axes):
            return np.zeros((2, len(self.sites)))
        seconds = super()._seconds(transfer, way)
        topology, axes = self.sites[0]
        # A pipeline's stages may take turns, and so each have more than its share of a host's connection.
        if topology.slices == 1 or "pipeline" in axes or getattr(transfer, "matrix", None) is not None:
            return seconds
        size = transfer.size * (2 if transfer.kind == "all_reduce" else 1)
        return np.maximum(seconds, [size * _across_slices(*site, over, way) for site in self.sites])


def _across_slices(topology: Topology, axes: Axes, over: Sequence[str], way: Way) -> float:
    """The least seconds a byte for what a group's members in one slice must get from the other slices.

    They share one copy in a gather, but in an all-to-all each has data of its own.
    """
    assert topology.network
    slices = math.prod(axes[name].get(SLICE, 1) for name in over)
    members = math.prod(places for name in over for places in axes[name].values())
    sharing = 1 if way == "exchange" else members / slices
    return (1 - 1 / slices) / (sharing * topology.network.bandwidth / topology.host_chips)
