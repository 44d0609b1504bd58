"""Draft plans: how each table is cut, and which chips hold its shards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from podsim.arrays import Ints
from podsim.workloads.embedding.costs.loads import LookupLoads
from podsim.workloads.embedding.costs.model import StepModel
from podsim.workloads.embedding.ids.counts import Lookups
from podsim.workloads.embedding.planner.estimates import BUSY, STORED, Footprint, StepEstimator
from podsim.workloads.embedding.tables import EmbeddingTable, PoolAt, ShardedTable, Sharding

KEPT_SHARDS = 2**22  # Footprints take 100 bytes a shard. Past this many, some are worked out again.


class TableCut(NamedTuple):
    """A way to shard a table, apart from which chips get the shards."""

    sharding: Sharding
    shards: int
    pool_at: PoolAt | None
    is_pinned: bool = False
    """Whether the shards are on the chips that the user named, or else shard i on chip i."""


@dataclass(frozen=True, eq=False)
class TableRequest:
    """A table as the user asks for it. What is None is left to the planner."""

    table: EmbeddingTable
    lookups: Lookups
    sharding: Sharding | None
    owners: Ints | None
    pool_at: PoolAt | None
    sizes: tuple[int, ...]

    def plain(self, default: Sharding, chips: int) -> TableCut:
        """What a user gets who writes `sharding: default` for the step."""
        sharding = self.sharding or default
        if self.owners is not None:
            return TableCut(sharding, len(self.owners), self.pool_at, is_pinned=True)
        if sharding in ("table", "column"):
            return TableCut(sharding, 1 if sharding == "table" else min(self.table.dim, chips), self.pool_at)
        return TableCut(sharding, chips, None if sharding == "replicated" else self.pool_at, is_pinned=True)


class TableSet:
    """A step's tables, which are known by their numbers, and the footprint of each under any cut."""

    def __init__(self, model: StepModel, requests: Sequence[TableRequest]) -> None:
        self.model, self.requests = model, requests
        kept = max(2 * len(requests), KEPT_SHARDS // model.job.chips)
        self.footprint = lru_cache(kept)(self._footprint)
        self._expected = lru_cache(kept)(lambda number, split: requests[number].lookups.expected(split))

    @cached_property
    def estimator(self) -> StepEstimator:
        return StepEstimator(self.model)

    def plain_cuts(self, default: Sharding) -> list[TableCut]:
        return [request.plain(default, self.model.job.chips) for request in self.requests]

    def sharded(self, number: int, cut: TableCut, owners: Ints | None = None) -> ShardedTable:
        """A table under `cut`, with its shards on `owners` or else where they would be if pinned."""
        request, cores = self.requests[number], self.model.units.owner.cores
        if owners is None:
            owners = np.arange(cut.shards) if request.owners is None else request.owners
        return ShardedTable(request.table, cut.sharding, owners, cut.pool_at, cores, request.sizes)

    def _footprint(self, number: int, cut: TableCut) -> Footprint:
        model, sharded = self.model, self.sharded(number, cut)
        loads = LookupLoads.of(sharded, self._expected(number, sharded.split), model.job, model.units)
        is_random = sharded.by_rows or not sharded.owner_pools
        random_bytes = is_random * sharded.widths * sharded.table.item_bytes
        return self.estimator.footprint(loads, sharded.stored_bytes(model.job.optimizer), random_bytes)


@dataclass(frozen=True, eq=False)
class DraftPlan:
    """The tables that have been `placed`, each with its cut and owners, and the sum of their footprints."""

    tables: TableSet
    placed: Mapping[int, tuple[TableCut, Ints]]
    total: Footprint

    @classmethod
    def of(cls, tables: TableSet, cuts: Sequence[TableCut]) -> Self:
        """The busiest shards are placed first or, if the tables then do not fit, the largest."""
        total = Footprint(
            np.zeros((BUSY + 1, tables.model.job.chips)), 0 * tables.footprint(0, cuts[0]).shared
        )
        empty, by_number = cls(tables, {}, total), dict(enumerate(cuts))
        plan = empty.recut(by_number)
        return (
            min(plan, empty.recut(by_number, STORED), key=lambda each: each.overflow)
            if plan.overflow
            else plan
        )

    @cached_property
    def seconds(self) -> float:
        return self.tables.estimator.seconds(self.total)

    @cached_property
    def overflow(self) -> float:
        """The bytes that memories lack."""
        model = self.tables.model
        return float(np.maximum(model.held(self.total.owned[STORED]) - model.units.owner.capacity, 0).sum())

    @property
    def cuts(self) -> list[TableCut]:
        return [self.placed[number][0] for number in range(len(self.placed))]

    def sharded(self) -> list[ShardedTable]:
        return [self.tables.sharded(number, *self.placed[number]) for number in range(len(self.placed))]

    def fewest_shards_first(self) -> Self:
        """The same cuts, with the best connected chips going to the tables that have the fewest shards."""
        plan = type(self)(self.tables, {}, Footprint(*map(np.zeros_like, self.total)))
        for number, cut in sorted(
            enumerate(self.cuts), key=lambda each: (not each[1].is_pinned, each[1].shards)
        ):
            plan = plan.recut({number: cut})
        return plan

    def recut(self, cuts: Mapping[int, TableCut], first: int = BUSY) -> Self:
        """A copy with some tables cut and placed anew. Those with most of the footprint `first` go first."""
        tables, placed = self.tables, dict(self.placed)
        plan = type(self)(tables, placed, Footprint(*(each.copy() for each in self.total)))
        for number in cuts.keys() & placed.keys():
            plan._count(number, *placed[number], sign=-1)

        def turn(number: int) -> tuple[bool, float]:
            return not cuts[number].is_pinned, -tables.footprint(number, cuts[number]).owned[first].max()

        for number in sorted(cuts, key=turn):
            placed[number] = cuts[number], plan._owners(number, cuts[number])
            plan._count(number, *placed[number], sign=1)
        return plan

    def _count(self, number: int, cut: TableCut, owners: Ints, sign: int) -> None:
        table = self.tables.footprint(number, cut)
        if self.tables.requests[number].owners is None:
            self.total.owned[:, owners] += sign * table.owned
        else:
            np.add.at(self.total.owned.T, owners, sign * table.owned.T)  # Named chips may repeat.
        self.total.shared[:] += sign * table.shared

    def _owners(self, number: int, cut: TableCut) -> Ints:
        """The least busy chips that have room, the idlest for the busiest shard. The links break ties."""
        if cut.is_pinned:
            return self.tables.sharded(number, cut).owners
        model, order = self.tables.model, self.tables.estimator.links.order
        table, owned = self.tables.footprint(number, cut).owned, self.total.owned
        needed = model.held(owned[STORED])[model.memories] + table[STORED].max()
        overflow = np.maximum(needed - model.units.owner.capacity, 0)
        busy = (owned[BUSY] + table[BUSY].max()) / model.speeds
        if model.on_host:
            busy += model.held(owned[BUSY])[model.memories]
        owners = np.empty(cut.shards, np.int64)
        owners[np.argsort(-table[BUSY], kind="stable")] = order[
            np.lexsort((busy[order], overflow[order]))[: cut.shards]
        ]
        return owners
