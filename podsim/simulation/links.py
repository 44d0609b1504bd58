"""The SimPy process that drives the link model."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from podsim.arrays import NONE, starts_of
from podsim.clock import MAX_SECONDS, NEVER, TICKS
from podsim.fabric import Fabric
from podsim.fabric.seam import Explaining, Holds
from podsim.fabric.usage import Usage
from podsim.simulation.binding import Binding, RoutedTransfer
from podsim.simulation.events import Clock, Process, Signal
from podsim.simulation.history import HoldTable
from podsim.simulation.log import Entry, Log

Twins = Mapping[int, int]
"""For each member of a chip that has two, the other."""
ONE_EACH: Twins = {}


@dataclass(eq=False)
class Running:
    """One run of an operation in the fabric, and the events that its chips wait on."""

    entry: Entry
    routed: RoutedTransfer
    unfinished: int
    twins: Twins
    number: int | None = None
    signals: dict[int, Signal] = field(default_factory=dict)
    """By member."""
    waited: dict[int, int] = field(default_factory=dict)
    """The ticks for which some members stood behind earlier messages, before they could start."""
    early: set[int] = field(default_factory=set)
    """The members that ended before their twins."""


class Links:
    """Lets the fabric run until SimPy's next event or until a chip finishes, whichever is first."""

    def __init__(self, env: Clock, log: Log, binding: Binding) -> None:
        self.env, self.log, self.binding = env, log, binding
        self.running: dict[Entry, Running] = {}
        self.numbered: dict[int, Running] = {}
        self.joining: dict[tuple[Running, int], list[int]] = defaultdict(list)
        self.driving = False
        self.closed: list[Running] = []

    @cached_property
    def fabric(self) -> Fabric:
        binding, chip = self.binding, self.binding.topology.chip
        hbm_rate = chip.hbm.rate if chip and binding.hbm.is_possible else None
        return binding.model.start(binding.symmetry, hbm_rate, self.env.report)

    def join(
        self, entry: Entry, routed: RoutedTransfer, member: int, time: int, twins: Twins = ONE_EACH
    ) -> Signal:
        """Start a member's part at `time`, or now if that is past. The event marks its end."""
        running = self.running.get(entry)
        if running is None:
            running = self.running[entry] = Running(entry, routed, len(routed.ranks), twins)
        if not self.driving:
            self.driving = True
            self.env.process(self._drive())
        if time < self.env.now:
            running.waited[member], time = self.env.now - time, self.env.now
        self.joining[running, time].append(member)
        signal = running.signals[member] = Signal(self.env)
        return signal

    def usage(self) -> Usage:
        return self.fabric.usage() if "fabric" in vars(self) else Usage.idle()

    def holds(self) -> HoldTable | None:
        if not (self.closed and isinstance(self.fabric, Explaining)):
            return None
        holds, symmetry = self.fabric.holds(), self.binding.symmetry
        ranks = np.concatenate([run.routed.ranks for run in self.closed])
        counts = np.array([len(run.routed.ranks) for run in self.closed])
        firsts, waited, is_last = starts_of(counts)[:-1], np.zeros(len(ranks)), np.ones(len(ranks), bool)
        for first, run in zip(firsts.tolist(), self.closed, strict=True):
            for member, ticks in run.waited.items():
                waited[first + member] = ticks
            for member in run.early:
                is_last[first + member] = False
        leaders = firsts.repeat(counts) + holds.leader
        holds = holds._replace(
            leader=ranks[leaders].astype(np.int32),
            link=np.where(holds.link == NONE, NONE, symmetry.links[holds.link]).astype(np.int32),
            on_links=(holds.on_links + waited[leaders]).astype(holds.on_links.dtype),
        )
        keys = np.repeat([run.entry.index for run in self.closed], counts) * symmetry.topology.chips + ranks
        order = np.flatnonzero(is_last)[np.argsort(keys[is_last], kind="stable")]
        return HoldTable(keys[order], Holds._make(column[order] for column in holds), symmetry.representative)

    @property
    def tolerance(self) -> float:
        """That which was used."""
        is_dense = any(run.routed.traffic.hubs for run in self.closed)
        return self.binding.model.dense_tolerance if is_dense else 0.0

    def _drive(self) -> Process:
        env, fabric = self.env, self.fabric
        while True:
            while env.peek() == env.now:
                yield env.timeout(0)
            for (running, time), members in self.joining.items():
                fabric.join(self._number(running), members, time)
            self.joining.clear()

            # Stopping just past the limit on time has it reported, long before the ticks overflow.
            until = int(min(env.peek(), (MAX_SECONDS + 1) * TICKS))
            time, finished = fabric.advance(until)
            if time == NEVER:
                break
            yield env.timeout(min(time, until) - env.now)
            self._release(finished)
        self.driving = False

    def _number(self, running: Running) -> int:
        """Its number in the fabric, where it is opened when its first members join."""
        if running.number is None:
            traffic, demand = running.routed.traffic, running.routed.demand
            running.number = self.fabric.open(traffic, demand.least_time if demand else 0)
            self.numbered[running.number] = running
        return running.number

    def _release(self, finished: list[tuple[int, int]]) -> None:
        # In the order in which the operations began, as the fabric's numbers are reused in no set order.
        finished.sort(key=lambda each: (self.numbered[each[0]].entry.index, each[1]))
        for number, member in finished:
            running = self.numbered[number]
            twin = running.twins.get(member)
            if twin is None or twin in running.early:
                self.log.end(running.entry, running.routed.ranks[member], self.env.now)
            else:
                running.early.add(member)
            running.unfinished -= 1
            if not running.unfinished:
                self.fabric.close(number)
                self.closed.append(running)
                del self.numbered[number], self.running[running.entry]
            running.signals.pop(member).fire()
        self.env.report(self.env.now)
