"""The dense exchanges of one priority, which share their levels."""

from collections.abc import Sequence
from typing import Self

from podsim.arrays import NONE, Ints
from podsim.compiled import Table
from podsim.fabric.flow.dense import joining, levels, sweeps
from podsim.fabric.flow.dense.runs import DenseRun
from podsim.fabric.flow.dense.sweeps import TimeStep
from podsim.fabric.flow.tables import FlowTables

MOST_TRIALS = 20  # Of one step's levels. What error is left then becomes a debt.


class Tier:
    """Its methods take `flows`, which lists those that the exact solver has under way."""

    def __init__(self, priority: int, table: Table) -> None:
        self.levels = levels.Levels.of(priority, table)
        self.sending: list[DenseRun] = []
        """The runs that have a part in the step."""
        self.flow_change = float(NONE)
        """See `sweep_flows`."""

    def give_way(self, tables: FlowTables, flows: Ints, higher: Sequence[Self], step: TimeStep) -> None:
        joining.give_way(tables, flows, self.levels)
        for tier in higher:
            levels.give_way(self.levels, tier.levels, step)

    def find_levels(self, tables: FlowTables, flows: Ints, step: TimeStep, error: float) -> None:
        for _ in range(MOST_TRIALS):
            levels.set_quotas(self.levels, step)
            for run in self.sending:
                sweeps.sweep(run.exchange, step, self.levels.quotas, self.levels.exchanges, False)
            self._sweep_flows(tables, flows, step)
            if levels.adjust(self.levels, step) < error:
                return

    def send(self, tables: FlowTables, flows: Ints, step: TimeStep) -> float:
        """Move the messages on. Returns when in the step the last of them leaves."""
        levels.set_quotas(self.levels, step)
        last_leaves = max([run.send(step, self.levels) for run in self.sending])
        self._sweep_flows(tables, flows, step)
        return last_leaves

    def rest(self) -> None:
        """It has nothing to send, so its levels start afresh."""
        self.levels.level[:], self.flow_change = self.levels.table["capacity"], NONE

    def _sweep_flows(self, tables: FlowTables, flows: Ints, step: TimeStep) -> None:
        self.flow_change = joining.sweep_flows(tables, flows, self.levels, step) if len(flows) else NONE
