"""What the link models share when links change in mid-run. See `Changing` for the public methods.

A connection that changes stops its flows, and gives what they had left to new ones. The old rows stay behind.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from podsim.arrays import NONE, Bools, Floats, Ints, runs_of, starts_of
from podsim.fabric.stages.fabric import StagedFabric
from podsim.fabric.stages.moving import set_joins
from podsim.fabric.stages.tables import ALARM, PAUSED
from podsim.network.traffic.demand import Hubs, Traffic


class ChangingFabric(StagedFabric):
    def __init__(self, links: int, on_pause: Callable[[int], None]) -> None:
        super().__init__(links, on_pause)
        self.links = links
        self.changed: dict[int, Traffic] = {}
        """The runs whose rows no longer hold the traffic that they were opened with, and what they hold."""
        self.gains: dict[int, Floats] = {}

    @abstractmethod
    def set_speeds(self, speeds: Floats, avoided: Bools) -> None:
        """As `change`, at the present time."""

    @abstractmethod
    def stop_flows(self, flows: Ints) -> Floats:
        """Returns the bytes that each had left to send."""

    @abstractmethod
    def write_flows(self, traffic: Traffic, connections: Ints) -> tuple[int, Ints]:
        """Write idle flows for some connections. Returns the first, and how many each connection has."""

    @abstractmethod
    def resume_flows(self, flows: Ints, sizes: Floats, earlier: Ints) -> None:
        """Have each flow send so many bytes of its connection's first piece, in place of an `earlier`."""

    def change(self, time: int, speeds: Floats, avoided: Bools) -> None:
        alarm = self._alarm  # This may replace the tables.
        set_joins(self.tables.calendar, alarm, time)
        while self.run_until(time + 1) == PAUSED:
            self._record()
        self._record()
        self.set_speeds(speeds, avoided)
        self._record()

    def reroute(self, run: int, traffic: Traffic) -> None:
        old, new = self.changed.get(run, self.traffic[run]), traffic.connections
        has_new_routes = old.connections.routes.differ_from(new.routes)
        rates = (np.add.reduceat(each.rates, each.routes.first) for each in (old.connections, new))
        chosen = np.flatnonzero(has_new_routes | np.not_equal(*rates))
        if not len(chosen):
            return
        self.changed[run], rows = traffic, self.rows[run].connections + chosen
        old_first = self.tables.connections["first_flow"][rows].astype(np.int64)
        old_counts = self.tables.connections["end_flow"][rows] - old_first
        old_flows, old_starts = runs_of(old_first, old_counts), starts_of(old_counts)[:-1]
        left = self.stop_flows(old_flows)
        totals = np.add.reduceat(left, old_starts)

        first, counts = self.write_flows(replace(traffic, connections=new.among(chosen)), rows)
        starts = first + starts_of(counts)
        self.tables.connections["first_flow"][rows] = starts[:-1]
        self.tables.connections["end_flow"][rows] = starts[1:]
        # On the same routes, each flow goes on with its own part. Otherwise the rest is cut evenly.
        is_same = (~has_new_routes[chosen] & (counts == old_counts)).repeat(counts)
        same = old_starts.repeat(counts) + runs_of(0 * counts, counts) * is_same
        sizes = np.where(is_same, left[same], (totals / counts).repeat(counts))
        last_sending = np.maximum.reduceat(old_flows * (left > 0), old_starts)
        earlier, own = np.where(is_same, old_flows[same], last_sending.repeat(counts)), np.flatnonzero(sizes)
        self.resume_flows(first + own, sizes[own], earlier[own])

        if (has_moved := has_new_routes[chosen]).any():
            queued = self._queued(run)[chosen] * has_moved
            self._count(run, old, chosen, -queued, -left * has_moved.repeat(old_counts), old_counts)
            self._count(run, traffic, chosen, queued, sizes * has_moved.repeat(counts), counts)

    def unsent(self, run: int) -> Hubs | None:
        return None

    def moved(self, run: int) -> Floats | None:
        return self.gains.pop(run, None)

    def close(self, run: int) -> None:
        if not self.changed.pop(run, None):
            super().close(run)

    @cached_property
    def _alarm(self) -> Ints:
        return self.new_timers(ALARM, 0, 1)

    def _queued(self, run: int) -> Floats:
        """For each connection of a run, the bytes of the pieces that it has yet to begin."""
        pieces, count = self.traffic[run].pieces, len(self.traffic[run].connections.sources)
        legs = pieces.legs[runs_of(pieces.first, pieces.steps)]
        totals = np.bincount(legs, pieces.sizes.repeat(pieces.steps), count)
        rows = self.tables.connections[self.rows[run].connections :][:count]
        begun = rows["sent"] + np.where(rows["first"] == NONE, 0, self.tables.pieces["bytes"][rows["first"]])
        return np.asarray((1 + self.repeats[run]) * totals - begun)

    def _count(
        self, run: int, traffic: Traffic, chosen: Ints, queued: Floats, left: Floats, flows: Ints
    ) -> None:
        """Add to the links of some connections their `queued` bytes, and those `left` in their flows."""
        routes = traffic.connections.routes.of_pairs(chosen).in_order()
        starts, counts = starts_of(flows)[:-1], routes.counts
        # A sprayed connection has one flow for all its routes.
        own = starts.repeat(counts) + runs_of(0 * counts, counts) % flows.repeat(counts)
        sizes = (queued / counts).repeat(counts) + left[own] * (flows / counts).repeat(counts)
        self.gains[run] = self.gains.get(run, 0.0) + routes.link_bytes(sizes, self.links)
