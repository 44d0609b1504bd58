"""Turns a plan into operations."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from podsim.inputs.units import counted
from podsim.program import Matrix, Program, Section, Transfer, Work, together
from podsim.workloads.embedding.costs.loads import LookupLoads
from podsim.workloads.embedding.costs.model import PhaseLimit, StepModel
from podsim.workloads.embedding.ids.counts import Lookups
from podsim.workloads.embedding.lowering import summary
from podsim.workloads.embedding.lowering.matrices import ExchangeMatrices, MatrixBuilder, transposed
from podsim.workloads.embedding.tables import ShardedTable

FORWARD = ("dedup", "bucket", "ids", "gather", "vectors", "combine")
BACKWARD = ("spread", "gradients", "scatter", "all-reduce", "update")


class CountedPlan(NamedTuple):
    """How each table is sharded, and what the batch's ids then ask of the chips and links."""

    tables: Sequence[ShardedTable]
    loads: LookupLoads
    matrices: ExchangeMatrices
    lookup_rows: list[summary.Row]

    @classmethod
    def of(cls, model: StepModel, tables: Sequence[ShardedTable], lookups: Sequence[Lookups]) -> Self:
        job, rows = model.job, []
        loads = LookupLoads.none(job.chips, model.units.owner.cores)
        builder = MatrixBuilder(job, most_pairs(tables, lookups, job.chips))
        for sharded, own in zip(tables, lookups, strict=True):
            counts = own.count(sharded.split, partial(builder.add, sharded))
            loads.add(LookupLoads.of(sharded, counts, job, model.units), sharded.owners)
            rows.append(summary.lookups_row(sharded, counts))
        return cls(tables, loads, builder.finish(), rows)


def most_pairs(tables: Sequence[ShardedTable], lookups: Sequence[Lookups], chips: int) -> float:
    """How many pairs of a sender and a shard the tables can make."""
    return sum(
        min(own.total, chips * sharded.split.shards) * sharded.copies
        for sharded, own in zip(tables, lookups, strict=True)
        if sharded.sharding != "replicated"
    )


class PlannedStep:
    """One embedding step under one plan."""

    def __init__(self, model: StepModel, plan: CountedPlan) -> None:
        self.model, self.plan, self.timings = model, plan, model.timings(plan.loads)

    @cached_property
    def exchanges(self) -> dict[str, Work | Transfer]:
        model, context, (ids, gradients, *_) = self.model, self.model.context, self.plan.matrices
        sizes: dict[str, int | Matrix]
        if model.job.padded:
            longest_ids, longest_vectors = (int(each.max()) * model.job.chips for each in (ids, gradients))
            sizes = {"ids": longest_ids, "vectors": longest_vectors, "gradients": longest_vectors}
        else:
            # Each gradient goes back the way that its vector came.
            matrices = {"ids": ids, "vectors": transposed(gradients), "gradients": gradients}
            sizes = {phase: context.kept(matrix) for phase, matrix in matrices.items()}
        return {
            phase: context.all_to_all(size, context.group(), f"{model.name} {phase}")
            for phase, size in sizes.items()
            if model.job.backward or phase != "gradients"
        }

    @cached_property
    def operations(self) -> dict[str, Work | Transfer]:
        """The lookups' operations, by phase."""
        model, context = self.model, self.model.context
        operations: dict[str, Work | Transfer] = {**self.exchanges, **self._work()}
        if size := model.all_reduced_bytes(self.plan.loads):
            name = f"{model.name} all-reduce"
            operations["all-reduce"] = context.collective("all_reduce", size, context.group(), name)
        return {phase: operations[phase] for phase in FORWARD + BACKWARD if phase in operations}

    def program(self) -> Program:
        def run(*phases: str) -> Program:
            return tuple(self.operations[phase] for phase in phases if phase in self.operations)

        forward, layers = run(*FORWARD), self.model.layers
        # A replica's gradients are at hand, so their all-reduce need not wait for the exchange.
        backward = run("spread") + together(run("gradients", "scatter"), run("all-reduce", "update"))
        if self.model.dense and self.model.dense.pipelined:
            return together(forward + backward, layers.bottom + layers.top + layers.rest)
        return together(forward, layers.bottom) + layers.top + together(backward, layers.rest)

    def section(self, reasons: Sequence[str], candidates: list[summary.Row]) -> Section:
        """The program with its report, which has a reason for each table, and the plans that were weighed."""
        model, plan, phases = self.model, self.plan, self.phases()
        stored = model.stored(plan.tables)
        memory, unit, owners = "dram" if model.on_host else "hbm", model.units.owner, plan.loads.owners
        per_chip = {
            "ids": owners.ids,
            "unique_ids": owners.unique_ids,
            f"{memory}_read_bytes": owners.read_bytes,
            f"{memory}_bytes": stored,
        }
        detail = {
            **summary.limits(phases),
            **summary.traffic(plan.loads, plan.matrices, model.job),
            **summary.partitions(plan.lookup_rows),
            **summary.memory(memory, model.held(stored), unit.capacity),
            "mini_batches": model.passes(plan.loads),
        }
        tables = {
            "plan": list(map(partial(summary.plan_row, model.context.ranks), plan.tables, reasons)),
            "phases": [phase._asdict() for phase in phases if phase.worst_s or phase.fixed_s],
            "lookups": plan.lookup_rows,
            "candidates": candidates,
        }
        where = f"the {unit.name}" if model.context.topology.chip else "ideal chips"
        return Section(
            name=model.name,
            kind="embedding",
            chips=model.context.chips,
            body=self.program(),
            note=f"{counted(len(plan.tables), 'table')} on {where}",
            detail=detail,
            arrays={f"{key}_per_chip": self._by_rank(values) for key, values in per_chip.items()},
            per_second={"samples_per_s": int(model.job.samples.sum())},
            tables={name: rows for name, rows in tables.items() if rows or name != "candidates"},
        )

    def phases(self) -> list[PhaseLimit]:
        model = self.model
        phases = (
            model.link_phase(name, op) if isinstance(op, Transfer) else model.phase(name, self.timings[name])
            for name, op in self.operations.items()
        )
        return [phase for phase in phases if phase]

    def _work(self) -> dict[str, Work]:
        return {
            phase: Work(
                name=f"{self.model.name} {phase}",
                kind=phase,
                chips=self.model.context.chips,
                seconds=self._by_rank(self.timings[phase].seconds),
                unit=unit.name,
                hbm_bytes=0.0 if unit.name == "host" else self._by_rank(demand.memory_bytes),
            )
            for phase, (unit, demand) in self.model.work(self.plan.loads).items()
        }

    def _by_rank(self, values: NDArray[Any]) -> NDArray[Any]:
        context = self.model.context
        by_rank = np.zeros(context.topology.chips, values.dtype)
        by_rank[context.ranks] = values
        return by_rank
