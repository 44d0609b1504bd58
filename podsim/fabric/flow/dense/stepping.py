"""The steps. Each is planned at its start, and closed at its end or when new traffic cuts it short.

A link may be given a little more than it can send in a step. It owes that as a debt, which it sends first in
the next, and the exchanges do not end before all debts are paid. So a run never beats its lower bound.
"""

import math

import numpy as np

from podsim.arrays import NONE, Floats, Ints
from podsim.fabric.flow.dense import accuracy, joining, levels, sweeps
from podsim.fabric.flow.dense.accuracy import Accuracy
from podsim.fabric.flow.dense.runs import DenseRun
from podsim.fabric.flow.dense.sweeps import Exchange, Step
from podsim.fabric.flow.tables import Tables
from podsim.fabric.stages.tables import Rows
from podsim.network.traffic import Traffic

MOST_TRIALS = 20  # Of one step's levels. What error is left then becomes a debt.
TOO_LONG = 1.3  # A step that was this many times as long as it should have been is planned again.


class Stepper:
    """All the dense exchanges of a run, which share the levels."""

    tables: Tables
    """The exact solver's, as they were last given. It replaces them when they grow."""

    def __init__(self, capacities: Floats, latencies: Ints, tolerance: float) -> None:
        self.levels, self.latencies, self.tolerance = levels.Levels.of(capacities), latencies, tolerance
        self.fastest = float(self.levels.table["capacity"].max())
        self.runs: list[DenseRun] = []
        self.sending: list[DenseRun] = []
        """The runs that have a part in the step."""
        self.flows: Ints = np.empty(0, np.int64)
        self.flow_change = float(NONE)
        """See `sweep_flows`."""
        self.step = self._step(0, 0, 0)
        self.end, self.next_ticks = 0, math.inf

    def open(self, tables: Tables, traffic: Traffic, at: Rows, least_time: int) -> None:
        """Make ready a run, whose members the exact solver has from `at` on."""
        count, links = len(traffic.chips), len(self.latencies)
        hbm = links + traffic.chips if len(self.levels.table) > links else traffic.chips[:0]
        assert traffic.hubs
        run = DenseRun(Exchange.of(traffic.hubs, count, hbm), at, least_time)
        self.runs.append(run)
        tables.starts[at.members : at.members + count] = NONE
        tables.members["expected"][at.members : at.members + count] = 1 + (run.members["unsent"] > 0)
        tables.runs["patience"][at.runs] = accuracy.SLACK * accuracy.IN_COMPANY * self.tolerance * least_time

    def take_step(self, tables: Tables, now: int) -> None:
        self.tables, number = tables, self.step.number + 1
        if self.step.start < self.end:
            self._close(self.step, now)
        self.runs = [run for run in self.runs if not run.is_over]
        if sum(run.note_joins(tables) for run in self.runs):
            # More are likely to join, and a step that is cut short is swept twice.
            waits = [tables.runs["patience"][run.at.runs] for run in self.runs if not run.has_all]
            self.next_ticks = min([self.next_ticks, *waits])
        self.sending = [run for run in self.runs if run.is_sending]
        if self.sending:
            self._plan(now, number)
        else:
            self._pay_debts(now, number)

    def _plan(self, now: int, number: int) -> None:
        self.flows = joining.attached_flows(self.tables)
        wanted = self._accuracy(now)
        self.tables.state[0]["slack"] = accuracy.SLACK * wanted.unit
        ticks = min(self.next_ticks, wanted.longest_step(0, 0.0, math.inf))
        while True:
            step = self._step(number, now, ticks)
            self._find_levels(step, wanted)
            length = self._send(step)
            change = max(self.flow_change, levels.steepest_fall(self.levels, step))
            longest = wanted.longest_step(length, change, min(run.first_end for run in self.sending))
            if length <= max(1, TOO_LONG * longest):
                break
            self._undo(step)
            ticks = max(longest, length / 4)
        self.step, self.end, self.next_ticks = step, now + length, min(longest, 2 * ticks)
        joining.begin_step(self.tables, self.levels, step, length)
        for run in self.sending:
            # Those that end later may yet have to wait for debts.
            run.release(self.tables, self.levels, before=self.end)

    def _accuracy(self, now: int) -> Accuracy:
        is_alone = len(self.runs) == 1 and self.runs[0].has_all and self.flow_change == NONE
        return Accuracy(
            tolerance=self.tolerance * (1 if is_alone else accuracy.IN_COMPANY),
            time=min(run.least_time for run in self.sending),
            age=now - max(run.start for run in self.sending),
        )

    def _step(self, number: int, start: int, ticks: float) -> Step:
        whole = max(1, int(ticks))
        return Step(number, start, whole, scale=1 / (self.fastest * whole))

    def _find_levels(self, step: Step, wanted: Accuracy) -> None:
        longest_time = max(run.least_time for run in self.sending)
        levels.plan_repayments(self.levels, step, accuracy.SLACK * wanted.tolerance * longest_time)
        for _ in range(MOST_TRIALS):
            levels.set_quotas(self.levels, step)
            for run in self.sending:
                sweeps.sweep(run.exchange, step, self.levels.quotas, self.levels.exchanges, False)
            self._sweep_flows(step)
            if levels.adjust(self.levels, step) < wanted.level_error(step.ticks):
                return

    def _send(self, step: Step) -> int:
        """Move the messages on. Returns the step's length, which is less if they all leave in it."""
        levels.set_quotas(self.levels, step)
        last_leaves = max([run.send(step, self.levels) for run in self.sending], default=step.ticks)
        self._sweep_flows(step)
        return step.ticks if self._goes_on else min(max(1, math.ceil(last_leaves)), step.ticks)

    def _sweep_flows(self, step: Step) -> None:
        self.flow_change = NONE
        if len(self.flows):
            self.flow_change = joining.sweep_flows(self.tables, self.flows, self.levels, step)

    def _undo(self, step: Step) -> None:
        for run in self.sending:
            run.undo(self.tables, step, self.levels)

    @property
    def _goes_on(self) -> bool:
        return any(run.is_sending for run in self.sending)

    def _close(self, step: Step, now: int) -> None:
        if now < self.end:
            self._undo(step)
            if now == step.start:
                return
            step = self._step(step.number, step.start, now - step.start)
            self._send(step)
            self.next_ticks = min(self.next_ticks, 2 * step.ticks)
        arrived = joining.end_step(self.tables, self.levels, self.latencies, self.tolerance)
        levels.look_ahead(self.levels, step)
        delay = 0 if self._goes_on else arrived - max((run.last_end for run in self.sending), default=arrived)
        for run in self.sending:
            run.delay_ended(delay)
            run.release(self.tables, self.levels)

    def _pay_debts(self, now: int, number: int) -> None:
        """A step with nothing to send. If nothing is owed either, all is as it was before the first step."""
        ticks = levels.pay_all(self.levels)
        self.step, self.end, self.next_ticks = self._step(number, now, ticks), now + ticks, math.inf
        self.flow_change = NONE
        levels.set_quotas(self.levels, self.step)
        joining.begin_step(self.tables, self.levels, self.step, ticks)
