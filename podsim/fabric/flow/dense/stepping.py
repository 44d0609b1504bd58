"""The steps. Each is planned at its start, and closed at its end or when new traffic cuts it short.

A link may be given a little more than it can send in a step. It owes that as a debt, which it sends first in
the next, and the exchanges do not end before all debts are paid. So a run never beats its lower bound.
"""

import math
from collections.abc import Iterator

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.clock import TICKS
from podsim.fabric.flow.dense import accuracy, joining, levels
from podsim.fabric.flow.dense.accuracy import Accuracy
from podsim.fabric.flow.dense.runs import DenseRun
from podsim.fabric.flow.dense.sweeps import DenseExchange, TimeStep
from podsim.fabric.flow.dense.tiers import Tier
from podsim.fabric.flow.tables import FlowTables
from podsim.fabric.stages.tables import RowCounts
from podsim.network.traffic.demand import Hubs, Traffic
from podsim.service import MOST_PRIORITY

TOO_LONG = 1.3  # A step that was this many times as long as it should have been is planned again.


class DenseStepper:
    """All the dense exchanges of a run, which share the steps and the debts."""

    tables: FlowTables
    """The exact solver's, as they were last given. It replaces them when they grow."""

    def __init__(self, capacities: Floats, latencies: Ints, tolerance: float) -> None:
        self.table, self.latencies, self.tolerance = (
            np.zeros(len(capacities), levels.LEVEL),
            latencies,
            tolerance,
        )
        self.table["capacity"] = self.table["nominal"] = capacities / TICKS
        self.fastest = float(self.table["capacity"].max())
        self.tiers: dict[int, Tier] = {}
        self.active: list[Tier] = []
        """The tiers that have a part in the step, with the highest priority first."""
        self.runs: list[DenseRun] = []
        self.sending: list[DenseRun] = []
        """The runs that have a part in it."""
        self.flows: Ints = np.empty(0, np.int64)
        self.step = self._step(0, 0, 0)
        self.end, self.next_ticks = 0, math.inf
        self.is_stalled = False
        """Whether every message was starved in the last step. Only the end of that can change a rate."""

    def open(self, tables: FlowTables, traffic: Traffic, at: RowCounts, least_time: int) -> None:
        """Make ready a run, whose members the exact solver has from `at` on."""
        count, links, (priority, weight) = len(traffic.chips), len(self.latencies), traffic.service
        hbm = links + traffic.chips if len(self.table) > links else traffic.chips[:0]
        assert traffic.hubs
        run = DenseRun(DenseExchange.of(traffic.hubs, count, hbm, weight), at, least_time, priority)
        self.runs.append(run)
        if priority not in self.tiers:
            self.tiers[priority] = Tier(priority, self.table)
        tables.starts[at.members : at.members + count] = NONE
        tables.members["expected"][at.members : at.members + count] = 1 + (run.members["unsent"] > 0)
        tables.runs["patience"][at.runs] = accuracy.patience(self.tolerance, least_time, count)

    def take_step(self, tables: FlowTables, now: int) -> None:
        self.tables, number = tables, self.step.number + 1
        if self.step.start < self.end:
            self._close(self.step, now)
        self.runs = [run for run in self.runs if not run.is_over]
        if sum(run.note_joins(tables) for run in self.runs):
            # More are likely to join, and a step that is cut short is swept twice.
            waits = [tables.runs["patience"][run.at.runs] for run in self.runs if not run.has_all]
            self.next_ticks = min([self.next_ticks, *waits])
        self._sort_runs()
        if self.sending:
            self._plan(now, number)
        else:
            self._pay_debts(now, number)

    def interrupt(self, tables: FlowTables, now: int) -> None:
        """End the step now, as the links are about to change. The next starts once they have."""
        self.tables = tables
        if self.step.start < self.end:
            self._close(self.step, now)
            self.end, tables.state[0]["is_step_due"] = self.step.start, True
            joining.cancel_step(tables)
        self.is_stalled = False
        for run in self.runs:
            run.has_floor = False

    def set_speeds(self, speeds: Floats) -> None:
        """A debt keeps the time that it takes to pay."""
        own = self.table[: len(speeds)]
        capacities = own["nominal"] * np.maximum(speeds, levels.DEAD)
        changed = np.flatnonzero(capacities != own["capacity"])
        own["debt"][changed] *= np.minimum(1, capacities[changed] / own["capacity"][changed])
        own["capacity"] = capacities
        for tier in self.tiers.values():
            tier.levels.level[changed] = capacities[changed]

    def run_at(self, at: RowCounts) -> DenseRun:
        return next(run for run in reversed(self.runs) if run.at == at)

    def unsent(self, at: RowCounts) -> Hubs | None:
        return next((run.unsent for run in self.runs if run.at == at and run.members["unsent"].any()), None)

    def _sort_runs(self) -> None:
        self.sending = [run for run in self.runs if run.is_sending]
        for priority, tier in self.tiers.items():
            tier.sending = [run for run in self.sending if run.priority == priority]
            if not tier.sending:
                tier.rest()
        self.active = [tier for _, tier in sorted(self.tiers.items(), reverse=True) if tier.sending]

    def _plan(self, now: int, number: int) -> None:
        self.flows = joining.attached_flows(self.tables)
        wanted = self._accuracy(now)
        self.tables.state[0]["slack"] = accuracy.SLACK * wanted.unit
        usual = wanted.longest_step(0, 0.0, math.inf)
        ticks = self.next_ticks if self.is_stalled else min(self.next_ticks, usual)
        while True:
            step = self._step(number, now, ticks)
            length = self._find_and_send(step, wanted)
            longest = self._longest_step(step, length, wanted)
            if length <= max(1, TOO_LONG * longest):
                break
            self._undo(step)
            ticks = min(max(longest, length / 4), usual)
        self.step, self.end, self.next_ticks = step, now + length, min(longest, 2 * ticks)
        self._begin(step, length, self.active[-1].levels.priority)
        for run, own in self._with_levels():
            # Those that end later may yet have to wait for debts.
            run.release(self.tables, own, before=self.end)

    def _longest_step(self, step: TimeStep, length: int, wanted: Accuracy) -> float:
        """How long a step should have been."""
        first_end = min(run.first_end for run in self.sending)
        self.is_stalled = first_end == math.inf and all(
            levels.is_starved(tier.levels) for tier in self.active
        )
        if self.is_stalled:
            return math.inf
        change = max(max(tier.flow_change, levels.steepest_fall(tier.levels, step)) for tier in self.active)
        return wanted.longest_step(length, change, first_end)

    def _begin(self, step: TimeStep, ticks: int, debt_priority: int) -> None:
        shown = self.tables.tiers
        shown[len(self.active) :] = 0
        for row, tier in zip(shown, self.active, strict=False):
            joining.show(row, tier.levels, step, ticks)
        self.tables.state[0]["debt_priority"] = debt_priority
        joining.begin_step(self.tables, self.table, step, ticks)

    def _accuracy(self, now: int) -> Accuracy:
        is_alone = len(self.runs) == 1 and self.runs[0].has_all and self.active[0].flow_change == NONE
        return Accuracy(
            tolerance=self.tolerance * (1 if is_alone else accuracy.IN_COMPANY),
            time=min(run.least_time for run in self.sending),
            age=now - max(run.start for run in self.sending),
        )

    def _step(self, number: int, start: int, ticks: float) -> TimeStep:
        whole = max(1, int(ticks))
        return TimeStep(number, start, whole, scale=1 / (self.fastest * whole))

    def _find_and_send(self, step: TimeStep, wanted: Accuracy) -> int:
        """Returns the step's length, which is less if all the messages leave in it."""
        longest_time, last_leaves = max(run.least_time for run in self.sending), 0.0
        levels.plan_repayments(self.table, step, accuracy.SLACK * wanted.tolerance * longest_time)
        for place, tier in enumerate(self.active):
            tier.give_way(self.tables, self.flows, self.active[:place], step)
            tier.find_levels(self.tables, self.flows, step, wanted.level_error(step.ticks))
            last_leaves = max(last_leaves, tier.send(self.tables, self.flows, step))
        return step.ticks if self._goes_on else min(max(1, math.ceil(last_leaves)), step.ticks)

    def _with_levels(self) -> Iterator[tuple[DenseRun, levels.Levels]]:
        return ((run, tier.levels) for tier in self.active for run in tier.sending)

    def _undo(self, step: TimeStep) -> None:
        for run, own in self._with_levels():
            run.undo(self.tables, step, own)

    @property
    def _goes_on(self) -> bool:
        return any(run.is_sending for run in self.sending)

    def _close(self, step: TimeStep, now: int) -> None:
        if now < self.end:
            self._undo(step)
            if now == step.start:
                return
            step = self._step(step.number, step.start, now - step.start)
            for tier in self.active:
                tier.send(self.tables, self.flows, step)
            self.next_ticks = min(self.next_ticks, 2 * step.ticks)
        served = sum((tier.levels.exchanges["served"] for tier in self.active), np.zeros(len(self.table)))
        arrived = joining.end_step(self.tables, self.table, served, self.latencies, self.tolerance)
        for tier in self.active:
            levels.look_ahead(tier.levels, step)
        delay = 0 if self._goes_on else arrived - max((run.last_end for run in self.sending), default=arrived)
        for run, own in self._with_levels():
            run.delay_ended(delay)
            run.release(self.tables, own)

    def _pay_debts(self, now: int, number: int) -> None:
        """A step with nothing to send. If nothing is owed either, all is as it was before the first step."""
        ticks = levels.pay_all(self.table)
        self.step, self.end, self.next_ticks = self._step(number, now, ticks), now + ticks, math.inf
        self.is_stalled = False
        self._begin(self.step, ticks, MOST_PRIORITY)
