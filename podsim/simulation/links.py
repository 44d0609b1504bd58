"""The SimPy process that drives the link model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from podsim.arrays import NONE, Floats, starts_of
from podsim.clock import MAX_SECONDS, NEVER, TICKS
from podsim.fabric import Fabric
from podsim.fabric.seam import Explaining, Holds, Scaling
from podsim.fabric.usage import Usage
from podsim.inputs.errors import InputError
from podsim.program import Transfer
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


class LinkDriver:
    """Lets the fabric run until SimPy's next event or until a chip finishes, whichever is first."""

    def __init__(self, env: Clock, log: Log, binding: Binding) -> None:
        self.env, self.log, self.binding = env, log, binding
        self.running: dict[Entry, Running] = {}
        self.numbered: dict[int, Running] = {}
        self.joining: dict[tuple[Running, int], list[int]] = defaultdict(list)
        self.driving = False
        self.closed: list[Running] = []
        self.members_closed = 0
        self.on_turn: Callable[[], bool] = lambda: False
        """Called before the fabric advances. It says whether it has given SimPy new events."""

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
        self.wake()
        if time < self.env.now:
            running.waited[member], time = self.env.now - time, self.env.now
        self.joining[running, time].append(member)
        signal = running.signals[member] = Signal(self.env)
        return signal

    def plan(self) -> Binding:
        """That of a transfer which begins now. Timed faults change this and the next four methods."""
        return self.binding

    def routed(self, entry: Entry, transfer: Transfer) -> RoutedTransfer | None:
        return self.binding.of(transfer)

    def catch_up(self) -> int:
        """Make the links as they are now. Returns when they next change."""
        return NEVER

    def open(self, running: Running) -> int:
        traffic, demand = running.routed.traffic, running.routed.demand
        return self.fabric.open(traffic, demand.least_time if demand else 0)

    def cut_off(self) -> str | None:
        """Why a run that is stuck can never end, if a dead cable is to blame."""
        return None

    def wake(self) -> None:
        """The fabric has something new to do."""
        if not self.driving:
            self.driving = True
            self.env.process(self._drive())

    def usage(self) -> Usage:
        return self.fabric.usage() if "fabric" in vars(self) else Usage.idle()

    def holds(self) -> HoldTable | None:
        if not (self.closed and isinstance(self.fabric, Explaining)):
            return None
        holds, symmetry = self.fabric.holds(), self.binding.symmetry
        ranks = np.concatenate([run.routed.ranks for run in self.closed], dtype=np.int32, casting="unsafe")
        counts = np.array([len(run.routed.ranks) for run in self.closed])
        firsts, waited = starts_of(counts)[:-1], np.zeros(len(ranks))
        # Most rows are kernels', and a kernel's says nothing unless HBM held it.
        is_transfer = np.repeat([isinstance(run.entry.op, Transfer) for run in self.closed], counts)
        is_kept = is_transfer | (holds.on_hbm > holds.on_chips)
        for first, run in zip(firsts.tolist(), self.closed, strict=True):
            for member, ticks in run.waited.items():
                waited[first + member] = ticks
            for member in run.early:
                is_kept[first + member] = False
        rows, spans = np.flatnonzero(is_kept), np.array([run.entry.index for run in self.closed])
        keys = spans.repeat(counts)[rows] * symmetry.topology.chips + ranks[rows]
        rows = rows[keys.argsort(kind="stable")]
        keys.sort()
        holds = Holds._make(column[rows] for column in holds)
        leaders = firsts[firsts.searchsorted(rows, "right") - 1] + holds.leader
        holds = holds._replace(
            leader=ranks[leaders],
            link=np.where(holds.link == NONE, NONE, symmetry.links[holds.link]).astype(np.int32),
            on_links=(holds.on_links + waited[leaders]).astype(holds.on_links.dtype),
        )
        return HoldTable(keys, holds, symmetry.representative)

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
            next_change = self.catch_up()
            for (running, time), members in self.joining.items():
                fabric.join(self.number(running), members, time)
            self.joining.clear()
            if self.on_turn():
                continue

            # Stopping just past the limit on time has it reported, long before the ticks overflow.
            until = int(min(env.peek(), next_change, (MAX_SECONDS + 1) * TICKS))
            time, finished = fabric.advance(until)
            if time == NEVER and not (self.running and next_change < NEVER):
                break
            yield env.timeout(min(time, until) - env.now)
            self._release(finished)
        self.driving = False

    def number(self, running: Running) -> int:
        """Its number in the fabric, where it is opened when its first members join."""
        if running.number is None:
            running.number = self.open(running)
            self.numbered[running.number] = running
            if (factors := running.entry.factors) is not None:
                self._scale(running.number, factors[running.routed.ranks])
        return running.number

    def close(self, running: Running) -> None:
        """All its members have finished."""
        number = self.number(running)
        self.fabric.close(number)
        self.closed.append(running)
        self.members_closed += len(running.routed.ranks)
        del self.numbered[number]

    def _scale(self, number: int, factors: Floats) -> None:
        """A kernel is one piece on each chip. Jitter scales its bytes, so it asks the same rate of HBM."""
        if not isinstance(self.fabric, Scaling):
            raise InputError("this link model cannot scale work that shares HBM; use `flow`", "jitter")
        self.fabric.scale(number, factors)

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
                self.close(running)
                del self.running[running.entry]
            running.signals.pop(member).fire()
        self.env.report(self.env.now)
