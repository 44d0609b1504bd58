"""One run of a dense exchange: who has joined it, and whose part is over."""

import math

import numpy as np

from podsim.arrays import NONE, Ints, starts_of
from podsim.clock import NEVER
from podsim.fabric.flow.dense import ending, sweeps
from podsim.fabric.flow.dense.levels import Levels
from podsim.fabric.flow.dense.sweeps import DenseExchange, TimeStep
from podsim.fabric.flow.tables import FlowTables
from podsim.fabric.stages.tables import RowCounts
from podsim.network.traffic.demand import Hubs


class DenseRun:
    """A member is *released* once the exact solver has a timer for its end."""

    def __init__(self, exchange: DenseExchange, at: RowCounts, least_time: int, priority: int) -> None:
        self.exchange, self.at, self.least_time, self.priority = exchange, at, least_time, priority
        self.has_floor = True
        """Whether it cannot end within its `least_time`, which holds only until the links change."""
        self.members = self.before_step = exchange.members
        self.start, self.joined = NONE, 0
        self.ended: Ints = np.empty(0, np.int64)
        """The members that have no messages left, and have not been released."""
        self.is_sending = False
        """Whether a member that has joined has messages left."""

    def note_joins(self, tables: FlowTables) -> int:
        """Returns how many members have joined since it was last called."""
        if self.has_all:
            return 0
        starts = self.members["started"] = tables.starts[self.at.members :][: len(self.members)]
        joined, before = starts[starts != NONE], self.joined
        if len(joined) > before:
            self.start, self.joined = int(joined.min()), len(joined)
            self.is_sending = sweeps.is_sending(self.exchange)
        return self.joined - before

    @property
    def has_all(self) -> bool:
        return self.joined == len(self.members)

    def send(self, step: TimeStep, levels: Levels) -> float:
        """The real sweep. Returns when in the step its last message leaves."""
        self.before_step = self.members.view(np.uint8).copy().view(self.members.dtype)
        last_leaves = sweeps.sweep(self.exchange, step, levels.quotas, levels.exchanges, True)
        self.is_sending, self.ended = sweeps.is_sending(self.exchange), ending.ended(self.members)
        if self.has_floor and not (self.is_sending or self.members["unsent"].any()):
            # Its links may be in debt, and the exchange as a whole must not gain by that.
            self.delay_ended(self.start + self.least_time - self.last_end)
        return last_leaves

    def undo(self, tables: FlowTables, step: TimeStep, levels: Levels) -> None:
        sweeps.undo(self.exchange, step, levels.quotas)
        ending.recall(tables, self.exchange, self.at, self.before_step)
        self.is_sending, self.ended = True, self.ended[:0]

    @property
    def unsent(self) -> Hubs:
        """Between two steps."""
        exchange = self.exchange
        return exchange.routes._replace(sizes=exchange.left.clip(0) * np.float32(exchange.weight))

    def go_on_with(self, hubs: Hubs) -> None:
        """Between two steps, replace all that it has yet to send. The first of `hubs` must be its own."""
        old, self.has_floor = self.exchange, False
        self.exchange = DenseExchange.of(hubs, len(self.members), old.hbm, old.weight)
        self.members["unsent"] = self.exchange.members["unsent"]
        self.exchange = self.exchange._replace(members=self.members)
        widths = hubs.hubs["columns"].repeat(hubs.hubs["rows"])
        self.exchange.last_steps[np.maximum.reduceat(self.exchange.left, starts_of(widths)[:-1]) == 0] = NONE

    @property
    def first_end(self) -> float:
        """How long the first of `ended` took."""
        return self.members["end"][self.ended].min() - self.start if len(self.ended) else math.inf

    @property
    def last_end(self) -> int:
        return int(self.members["end"].max())

    def delay_ended(self, ticks: int) -> None:
        if ticks > 0:
            self.members["end"][self.ended] += ticks

    def release(self, tables: FlowTables, levels: Levels, before: int = NEVER) -> None:
        if len(self.ended):
            are_due = self.members["end"][self.ended] < before
            ending.release(tables, self.exchange, self.at, levels, self.ended[are_due])
            self.ended = self.ended[~are_due]

    @property
    def is_over(self) -> bool:
        return not self.is_sending and bool(self.members["is_released"].all())
