"""Proposes plans for `sharding: auto`: several spreads of the tables, each improved by local search."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from podsim.clock import TICKS
from podsim.cost.search import GAIN
from podsim.workloads.embedding.planner.estimates import BUSY
from podsim.workloads.embedding.planner.plans import DraftPlan, TableCut, TableSet
from podsim.workloads.embedding.tables import PoolAt, Sharding

SHARDS_PER_CHIP = (1 / 4, 1 / 2, 1, 2, 4, math.inf)  # In the spreads. Local search finds those in between.
MOVES = 4000  # Tables that local search may place anew. That takes about a second.
SOFTNESS = (0.8, 0.1)  # Local search first evens out all the chips, and then attends to the slowest.


def proposals(tables: TableSet) -> list[DraftPlan]:
    """The most promising first. The best spreads are improved, for as long as the moves last."""
    spreads = sorted((DraftPlan.of(tables, cuts) for cuts in dict.fromkeys(_spreads(tables))), key=_score)
    search = LocalSearch(tables)
    # Plans that are estimated alike to six digits differ at most in which table has which chips.
    plans = {
        (plan.overflow, f"{plan.seconds:.5e}"): plan for plan in [*map(search.improved, spreads), *spreads]
    }
    return sorted(plans.values(), key=_score)


def reason(plan: DraftPlan, number: int) -> str:
    """Which shardings of a table have no room, and what the best of the others would cost the step."""
    if plan.tables.requests[number].sharding:
        return "as given"
    cut, times = plan.placed[number][0], defaultdict(list)
    for other in _neighbours(plan.tables, number, cut):
        if other.sharding != cut.sharding:
            changed = plan.recut({number: other})
            times[other.sharding].append(math.inf if changed.overflow else changed.seconds)
    best = {sharding: min(each) for sharding, each in times.items()}
    full = ", ".join(sharding for sharding in best if best[sharding] == math.inf)
    words = [f"no room as {full}"] if full else []
    if plan.seconds and best and best[rival := min(best, key=best.__getitem__)] < math.inf:
        words.append(f"{rival} would change the estimate by {best[rival] / plan.seconds - 1:+.1%}")
    return "; ".join(words) or "costs least"


class LocalSearch:
    """Recuts one table at a time, or all those that are alike, while that helps and its `MOVES` last."""

    def __init__(self, tables: TableSet) -> None:
        self.tables, self.moves_left = tables, MOVES
        alike = defaultdict(list)
        for number, request in enumerate(tables.requests):
            if request.owners is None:
                shape = replace(request.table, name="")
                alike[shape, request.lookups.total, request.sharding, request.pool_at].append(number)
        singles = [[number] for group in alike.values() for number in group]
        singles.sort(key=lambda group: -_work(tables, group[0]))
        self.groups = [group for group in alike.values() if len(group) > 1] + singles

    def improved(self, plan: DraftPlan) -> DraftPlan:
        for softness in SOFTNESS:
            plan = self._descend(plan, partial(_score, softness=softness))
        return plan

    def _descend(self, plan: DraftPlan, score: Callable[[DraftPlan], tuple[float, float]]) -> DraftPlan:
        while self.moves_left > 0:
            overflow, seconds = score(plan)
            for group in self.groups:
                if self.moves_left > 0:
                    plan = min(plan, *self._changes(plan, group), key=score)
            plan = min(plan, DraftPlan.of(self.tables, plan.cuts), key=score)
            if score(plan) >= (overflow, seconds / (1 + GAIN)):
                break
        return plan

    def _changes(self, plan: DraftPlan, group: Sequence[int]) -> Iterator[DraftPlan]:
        cut = plan.placed[group[0]][0]
        for other in dict.fromkeys([cut, *_neighbours(self.tables, group[0], cut)]):
            self.moves_left -= len(group)
            yield plan.recut(dict.fromkeys(group, other))


def _score(plan: DraftPlan, softness: float = 0) -> tuple[float, float]:
    return plan.overflow, plan.tables.estimator.seconds(plan.total, softness=softness)


def _spreads(tables: TableSet) -> Iterator[tuple[TableCut, ...]]:
    """Shards are shared out among the tables equally or by their work, and each table takes its cheapest cut.

    Replicas have a fixed cost that no one table's price shows, so there are spreads with and without them.
    """
    chips, numbers = tables.model.job.chips, range(len(tables.requests))
    work = np.array([_work(tables, number) for number in numbers]) + 1 / TICKS
    for weights, per_chip, replicates in product((work, np.ones(len(work))), SHARDS_PER_CHIP, (False, True)):
        counts = (per_chip * chips * weights / weights.sum() + 1e-9).clip(1, chips).astype(int).tolist()
        yield tuple(_cheapest(tables, number, counts[number], replicates) for number in numbers)


def _work(tables: TableSet, number: int) -> float:
    """The ticks for which a table keeps its owners busy, if it is cut as little as it may be."""
    return float(tables.footprint(number, _cheapest(tables, number, 1, False)).owned[BUSY].sum())


def _cheapest(tables: TableSet, number: int, shards: int, replicates: bool) -> TableCut:
    request, chips = tables.requests[number], tables.model.job.chips
    if request.sharding:
        return request.plain(request.sharding, chips)
    cuts = (
        _cuts(tables, number, ("column", "row"), [shards]) + [request.plain("replicated", chips)] * replicates
    )

    def cost(cut: TableCut) -> float:
        """Its price, raised by as much as its busiest shard is above the mean of the shards it was given."""
        footprint = tables.footprint(number, cut)
        busy = footprint.owned[BUSY]
        return tables.estimator.price(footprint) + max(0, busy.max() * shards - busy.sum()) / chips / TICKS

    return min(cuts, key=cost)


def _neighbours(tables: TableSet, number: int, cut: TableCut) -> list[TableCut]:
    """A table's cuts with more or fewer shards, and those of the other shardings."""
    request, chips, shards = tables.requests[number], tables.model.job.chips, cut.shards
    if request.sharding:
        return []
    kinds: tuple[Sharding, ...] = ("column", "row", "row_block")
    counts = [1, shards // 2, shards * 3 // 4, -(-shards * 4 // 3), 2 * shards, chips]
    cuts = _cuts(tables, number, [cut.sharding] if cut.sharding in kinds else kinds[:2], counts)
    return list(
        dict.fromkeys([*cuts, *_cuts(tables, number, kinds, [shards]), request.plain("replicated", chips)])
    )


def _cuts(tables: TableSet, number: int, kinds: Sequence[Sharding], counts: Sequence[int]) -> list[TableCut]:
    """A table's cuts of these `kinds` into about `counts` shards, pooled wherever the user allows."""
    request, chips, cuts = tables.requests[number], tables.model.job.chips, []
    pools: list[PoolAt | None] = [request.pool_at]
    if request.table.pooled and not request.pool_at:
        pools = ["owner", "sender"]
    for kind, count, pool_at in product(kinds, counts, pools):
        shards = max(1, min(count, chips, request.table.dim if kind == "column" else request.table.rows))
        cuts.append(TableCut(kind if shards > 1 else "table", shards, pool_at))
    return cuts
