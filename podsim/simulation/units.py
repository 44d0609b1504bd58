"""A chip's units. Each does one piece of work at a time, in the order in which the work becomes ready."""

from collections import defaultdict, deque
from functools import cached_property, partial

import simpy

from podsim.program import Work
from podsim.simulation.binding import Binding
from podsim.simulation.events import Clock, Signal
from podsim.simulation.links import LinkDriver
from podsim.simulation.log import Entry, Log, Scope

UnitKey = tuple[str, int]
"""A kind of unit, and the chip or host that has it."""


class Units:
    """Most work has a known length, so its end is known once it is queued.

    Work that may find HBM short is timed by the fabric instead, and what comes behind it has to wait.
    """

    def __init__(self, env: Clock, log: Log, binding: Binding, links: LinkDriver) -> None:
        self.env, self.log, self.binding, self.links = env, log, binding, links
        self.free_at: dict[UnitKey, int] = defaultdict(int)
        self.waiting: dict[UnitKey, deque[tuple[Work, Entry, int, Signal]]] = {}

    @cached_property
    def hosts(self) -> list[int]:
        hosts: list[int] = self.binding.topology.hosts.tolist()
        return hosts

    def work(self, work: Work, rank: int, scope: Scope) -> simpy.Event:
        """Queue `work` on one of a chip's units. The event marks its end."""
        entry = self.log.begin(work, rank, self.env.now, scope)
        unit = work.unit, self.hosts[rank] if work.unit == "host" else rank
        if unit not in self.waiting:
            return self._start(unit, work, entry, rank)
        self.waiting[unit].append((work, entry, rank, signal := Signal(self.env)))
        return signal

    def _start(self, unit: UnitKey, work: Work, entry: Entry, rank: int) -> simpy.Event:
        start = entry.starts[rank] = max(self.free_at[unit], self.env.now)
        routed = self.binding.of(work)
        if routed and rank in routed.member_of:
            self.waiting[unit] = deque()
            signal = self.links.join(entry, routed, routed.member_of[rank], start)
            signal.callbacks.append(partial(self._start_waiting, unit))
            return signal
        ticks = entry.ticks.item(rank if entry.ticks.ndim else 0)
        if faults := self.binding.faults:
            ticks = faults.duration(work.unit, rank, start + self.env.skipped, ticks)
        end = self.free_at[unit] = start + ticks
        self.log.end(entry, rank, end)
        return self.env.alarm(end)

    def _start_waiting(self, unit: UnitKey, ended: simpy.Event) -> None:
        queue = self.waiting.pop(unit)
        while queue and unit not in self.waiting:
            work, entry, rank, signal = queue.popleft()
            self._start(unit, work, entry, rank).callbacks.append(signal.fire)
        if queue:
            self.waiting[unit] = queue
