"""Chooses a plan. Each candidate is estimated, then counted and routed, then bounded, and then simulated."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from podsim.cost.search import Candidate, Search
from podsim.inputs.errors import InputError
from podsim.inputs.units import show_size
from podsim.program import Section
from podsim.workloads.embedding.costs.model import StepModel
from podsim.workloads.embedding.ids.given import GivenLookups
from podsim.workloads.embedding.lowering.program import CountedPlan, PlannedStep, most_pairs
from podsim.workloads.embedding.lowering.summary import Row
from podsim.workloads.embedding.planner.estimates import ExchangeTimes
from podsim.workloads.embedding.planner.plans import DraftPlan, TableRequest, TableSet
from podsim.workloads.embedding.planner.proposals import proposals, reason
from podsim.workloads.embedding.tables import SHARDINGS, ShardedTable

BUDGET = 4e6
"""What trials may cost, in simulated messages. Each takes about a microsecond."""
SHORTLIST = 5  # How many plans get a trial, beside the best that has one sharding for all the tables.
MOVED = ", moved"
# Measured costs, in simulated messages: of counting an id, routing a message, and running a chip's program.
ID_COST, ROUTE_COST, CHIP_COST = 1 / 20, 1 / 8, 1000
BOUND_COST = 1 / 4  # Of a simulation, since a bound needs the same routes and no more.


def best_step(model: StepModel, requests: Sequence[TableRequest]) -> Section:
    """The step under the fastest plan that is found, of those that keep to what the user gave."""
    _check_total(model, requests)
    tables = TableSet(model, requests)
    if all(request.sharding for request in requests):
        counted = CountedPlan.of(model, _given_plan(tables), [request.lookups for request in requests])
        return PlannedStep(model, counted).section(["as given"] * len(requests), [])

    trials = _trials(tables)
    shortlist = _shortlist(trials, requests)
    (best,) = Search[PlanTrial](BUDGET if len(shortlist) > 1 else 0).best(map(PlanTrial.estimated, shortlist))
    rows = [
        trial.row | {"chosen": trial is best.choice}
        for trial in sorted(trials, key=lambda trial: trial.estimate)
        if trial in shortlist or trial.name in SHARDINGS
    ]
    reasons = [reason(best.choice.draft, number) for number in range(len(requests))]
    return PlannedStep(model, best.choice.counted).section(reasons, rows)


class PlanTrial:
    """One plan on its way through the tiers of the search, with what they have found."""

    def __init__(self, name: str, draft: DraftPlan) -> None:
        self.name, self.draft, self.model, self.plan = name, draft, draft.tables.model, draft.sharded()
        self.lookups = [request.lookups for request in draft.tables.requests]
        self.estimate = draft.seconds
        self.bound: float | None = None
        self.time: float | None = None

    @cached_property
    def counted(self) -> CountedPlan:
        return CountedPlan.of(self.model, self.plan, self.lookups)

    @property
    def row(self) -> Row:
        times = {"estimated_s": self.estimate, "lower_bound_s": self.bound, "simulated_s": self.time}
        return {"plan": self.name, "shards": sum(cut.shards for cut in self.draft.cuts), **times}

    def estimated(self) -> Candidate[Self]:
        ids = sum(own.effort(each.split) for each, own in zip(self.plan, self.lookups, strict=True))
        return self._candidate(self._routed, ID_COST * ids + ROUTE_COST * self._messages)

    def _routed(self) -> Candidate[Self]:
        """The batch's own counts, on every link, show the work of chance, and ids that stay on their chip."""
        estimator = self.draft.tables.estimator
        worst = {each.phase: each.worst_s for each in self._step.phases()}
        footprint = estimator.footprint(self.counted.loads, self.model.stored(self.plan))
        exchanges = ExchangeTimes(*(worst.get(phase, 0.0) for phase in ExchangeTimes._fields))
        self.estimate, self.bound = estimator.seconds(footprint, exchanges), max(worst.values())
        # A simulation tells nothing unless the budget can pay for another to compare it with.
        can_compare = 2 * (1 + BOUND_COST) * self._simulation < BUDGET
        return self._candidate(self._bounded, BOUND_COST * self._simulation if can_compare else math.inf)

    def _bounded(self) -> Candidate[Self]:
        self.bound = max(self.bound or 0, self._step.model.lower_bound(self._step.program()))
        return self._candidate(self._simulated, self._simulation)

    def _simulated(self) -> Candidate[Self]:
        self.time = self._step.model.simulated(self._step.program())
        return Candidate.simulated(self, self.time)

    def _candidate(self, refine: Callable[[], Candidate[Self]], effort: float) -> Candidate[Self]:
        return Candidate(self, self.bound or 0, self.estimate, lambda: [refine()], effort)

    @cached_property
    def _step(self) -> PlannedStep:
        return PlannedStep(self.model.scratch(), self.counted)

    @cached_property
    def _messages(self) -> float:
        """About how many its exchanges have."""
        job, owners = self.model.job, len(np.unique(np.concatenate([each.owners for each in self.plan])))
        return (2 + job.backward) * min(most_pairs(self.plan, self.lookups, job.chips), job.chips * owners)

    @property
    def _simulation(self) -> float:
        return self._messages + CHIP_COST * self.model.job.chips


def _given_plan(tables: TableSet) -> list[ShardedTable]:
    """Where the user gave every sharding, only whole tables and column shards may be left to place."""
    cuts = tables.plain_cuts("row")
    if all(cut.is_pinned for cut in cuts):
        plan = [tables.sharded(number, cut) for number, cut in enumerate(cuts)]
    else:
        plan = DraftPlan.of(tables, cuts).sharded()
    _check_fullest(tables.model, plan)
    return plan


def _trials(tables: TableSet) -> list[PlanTrial]:
    """Each single sharding and the best proposals, by their estimates. Each fits, and no two are the same."""
    named = {sharding: DraftPlan.of(tables, tables.plain_cuts(sharding)) for sharding in SHARDINGS}
    mixes = {f"mix {place}": draft for place, draft in enumerate(proposals(tables)[:SHORTLIST], 1)}
    # Estimates hardly tell the middle of a mesh from its edge, so each mix is also tried on other chips.
    moved = {name + MOVED: draft.fewest_shards_first() for name, draft in mixes.items()}
    drafts = [*named.items(), *mixes.items(), *moved.items()]
    _check_fullest(tables.model, min(drafts, key=lambda each: each[1].overflow)[1].sharded())
    trials: dict[Hashable, PlanTrial] = {}
    for trial in (PlanTrial(name, draft) for name, draft in drafts if not draft.overflow):
        key = [(each.split, each.copies, each.owner_pools, each.owners.tobytes()) for each in trial.plan]
        trials.setdefault((*key, *(each.sharding == "replicated" for each in trial.plan)), trial)
    return sorted(trials.values(), key=lambda trial: trial.estimate)


def _shortlist(trials: list[PlanTrial], requests: Sequence[TableRequest]) -> list[PlanTrial]:
    """Given ids may mostly stay on their chip under row shards in order, which only routing them shows."""
    has_given_ids = any(isinstance(request.lookups, GivenLookups) for request in requests)
    singles = [trial for trial in trials if trial.name in SHARDINGS]
    in_order = [trial for trial in singles if has_given_ids and trial.name in ("row", "row_block")]
    best = [trial for trial in trials if not trial.name.endswith(MOVED)][:SHORTLIST]
    mixes = [trial for trial in trials if trial not in singles]
    return list(dict.fromkeys([*best, *singles[:1], *in_order, *mixes]))


def _check_total(model: StepModel, requests: Sequence[TableRequest]) -> None:
    needed = sum(request.table.stored_bytes(model.job.optimizer) for request in requests)
    (memory, holder), holders = _memory_names(model), len(np.unique(model.memories))
    _check_fit(
        needed, holders * model.units.owner.capacity, "the tables", f"the {memory} of {holders:,} {holder}(s)"
    )


def _check_fullest(model: StepModel, plan: Sequence[ShardedTable]) -> None:
    (memory, holder), held = _memory_names(model), model.held(model.stored(plan))
    _check_fit(
        int(held.max()),
        model.units.owner.capacity,
        f"the shards on {holder} {held.argmax()}",
        f"its {memory}",
    )


def _memory_names(model: StepModel) -> tuple[str, str]:
    return ("DRAM", "host") if model.on_host else ("HBM", "chip")


def _check_fit(needed: int, room: float, what: str, where: str) -> None:
    if needed > room:
        raise InputError(
            f"{what} need {show_size(needed)} ({needed:,} bytes, with any optimizer state), but {where} "
            f"holds {show_size(room)} ({room:,.0f} bytes); use more chips, a narrower dtype, or another "
            "sharding or placement",
            "tables",
        )
