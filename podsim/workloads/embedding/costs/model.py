"""The chips and links that an embedding step runs on, and how long each phase takes there."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.cost.bounds import Bounds, launch
from podsim.cost.loads import link_seconds, longest_latency
from podsim.fabric.flow.model import Flow
from podsim.network.symmetry import Symmetry
from podsim.program import Program, Transfer, walk
from podsim.simulation.binding import Binding
from podsim.simulation.runner import Scripts, simulate
from podsim.steps.context import Context
from podsim.workloads.embedding.costs.dense import DenseModel, DensePrograms
from podsim.workloads.embedding.costs.hardware import LookupUnit, LookupUnits, PhaseDemand, PhaseTiming
from podsim.workloads.embedding.costs.loads import LookupLoads
from podsim.workloads.embedding.tables import LookupJob, ShardedTable

HOT = 2  # Even traffic loads no link to twice the mean of its axis, even in the middle of a mesh.


class PhaseLimit(NamedTuple):
    """How long a phase needs the resource that binds it: on the worst chip or link, and on average."""

    phase: str
    binds: str
    worst_s: float
    mean_s: float
    fixed_s: float


@dataclass(frozen=True, eq=False)
class StepModel:
    """All of a step but its tables. A chip is given by its index among the step's chips."""

    context: Context
    name: str
    job: LookupJob
    units: LookupUnits
    dense: DenseModel | None

    @property
    def on_host(self) -> bool:
        return self.units.owner.name == "host"

    @cached_property
    def hosts(self) -> Ints:
        return self.context.topology.hosts[self.context.ranks]

    @cached_property
    def memories(self) -> Ints:
        """The number of the host, or the rank of the chip, whose memory holds each chip's shards."""
        return self.hosts if self.on_host else self.context.ranks

    def stored(self, tables: Iterable[ShardedTable]) -> Ints:
        """The bytes of each chip's shards, with the optimizer's state."""
        stored = np.zeros(self.job.chips, np.int64)
        for sharded in tables:
            np.add.at(stored, sharded.owners, sharded.stored_bytes(self.job.optimizer))
        return stored

    def held(self, stored: Floats | Ints) -> Floats:
        """The bytes in each memory, if each chip's shards take `stored`."""
        return np.asarray(np.bincount(self.memories, stored), float)

    @cached_property
    def speeds(self) -> Floats:
        """Each chip's speed, which is below 1 if it is faulty."""
        speeds, slow = np.ones(self.context.topology.chips), self.context.topology.chip_speeds
        speeds[list(slow)] = list(slow.values())
        return speeds[self.context.ranks]

    @cached_property
    def transfer_delay(self) -> float:
        """The seconds of a transfer's launch, and of the latency on its longest route."""
        topology, others = self.context.topology, self.context.ranks[1:]
        if not len(others):
            return 0.0
        first = np.full_like(others, self.context.ranks[0])
        return launch(topology) / TICKS + longest_latency(topology, first, others)

    @cached_property
    def layers(self) -> DensePrograms:
        return self.dense.lower(self.context, self.job, self.name) if self.dense else DensePrograms()

    def work(self, loads: LookupLoads) -> dict[str, tuple[LookupUnit, PhaseDemand]]:
        """The phases that are not exchanges, each with what runs it and what it asks."""
        sender, owner = self.units
        phases = {
            "dedup" if self.job.dedup else "bucket": (sender, loads.senders.sort),
            "gather": (owner, loads.owners.gather),
            "combine": (sender, loads.senders.combine),
        }
        if self.job.backward:
            phases |= {"spread": (sender, loads.senders.combine), "scatter": (owner, loads.owners.scatter)}
        if self.all_reduced_bytes(loads):
            phases["update"] = owner, loads.replicas.update
        return phases

    def all_reduced_bytes(self, loads: LookupLoads) -> int:
        return int(loads.replicas.bytes[0]) if self.job.backward else 0

    def passes(self, loads: LookupLoads) -> int:
        """Into how many mini-batches the step is cut, so that every core's ids fit in its scratch memory."""
        unit = self.units.owner
        most = max(loads.owners.received.max(), loads.senders.ids.max() / unit.cores)
        return max(1, math.ceil(most / unit.scratch_ids))

    def timings(self, loads: LookupLoads) -> dict[str, PhaseTiming]:
        passes = self.passes(loads)
        return {
            name: unit.time(demand, self.hosts, passes) for name, (unit, demand) in self.work(loads).items()
        }

    def phase(self, name: str, timing: PhaseTiming) -> PhaseLimit:
        # A faulty chip does not slow its host.
        speeds = np.ones(1) if "pcie" in timing.limits else self.speeds
        limits = {resource: seconds / speeds for resource, seconds in timing.limits.items()}
        binds = max(limits, key=lambda resource: limits[resource].max())
        worst, mean = float(limits[binds].max()), float(limits[binds].mean())
        return PhaseLimit(name, binds, worst, mean, timing.fixed / float(speeds.min()))

    def link_phase(self, name: str, transfer: Transfer) -> PhaseLimit | None:
        """From the exact bytes on every link. The mean is that of the links in use on the busiest axis."""
        topology, pattern = self.context.topology, self.context.patterns.of(transfer)
        if not pattern or not len((loads := pattern.loads(Symmetry.none(topology))()).links):
            return None
        seconds, axes = link_seconds(topology, loads), topology.wiring.kind[loads.links]
        worst, mean = seconds.max(), (np.bincount(axes, seconds) / np.bincount(axes).clip(1)).max()
        crowding = "hot_links" if worst > HOT * mean else "bisection"
        binds = "all_reduce" if transfer.kind == "all_reduce" else crowding
        return PhaseLimit(name, binds, float(worst), float(mean), self.transfer_delay)

    def scratch(self) -> Self:
        """A copy for a trial. The run keeps none of the transfers that are made there."""
        return replace(self, context=replace(self.context, match_equal=False, known={}))

    def simulated(self, program: Program) -> float:
        """The seconds that `program` takes with the pod to itself."""
        return simulate(self.context.patterns, Scripts(program, {}), Flow()).time / TICKS

    def lower_bound(self, program: Program) -> float:
        """Seconds that it cannot beat: those of its longest chain of operations."""
        binding = Binding(self.context.patterns, Flow(), list(walk(program)), can_fold=True, fold=True)
        return Bounds(binding.symmetry, binding.demand).longest_chain(program) / TICKS
