"""The time of a sketch: at best, or at every site of its layout at once."""

from collections import defaultdict
from collections.abc import Collection, Hashable
from functools import cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Floats
from podsim.network import Topology
from podsim.program import Node, Parallel, Program, Repeat, Work
from podsim.workloads.transformer.layouts.byte_times import groups_at, least_seconds
from podsim.workloads.transformer.layouts.sites import Sites
from podsim.workloads.transformer.layouts.sketch import AxisTransfer


def least_time(sketch: Program, topology: Topology, free: Collection[str] = ()) -> float:
    """Its longest chain, if each transfer had the best site and those along the axes `free` took no time."""
    seconds = 0.0
    for node in sketch:
        if isinstance(node, Work):
            seconds += float(node.seconds)
        elif isinstance(node, AxisTransfer):
            seconds += 0 if node.over[0] in free else least_seconds(topology, node)
        elif node.parts:
            rounds = node.times if isinstance(node, Repeat) else 1
            seconds += rounds * max(least_time(part, topology, free) for part in node.parts)
    return seconds


class _Usage(NamedTuple):
    """What a part of a sketch takes, and how long the groups along each set of axes keep their links busy."""

    time: Any
    busy: dict[tuple[str, ...], Floats]


class SiteTimes:
    def __init__(self, sites: Sites) -> None:
        self.sites, self.topology = sites, sites.topologies[0]
        self.groups = cache(partial(groups_at, sites))
        self._transfers: dict[Hashable, _Usage] = {}

    def of(self, sketch: Program) -> Floats:
        """Two rows of seconds, with a column for each site: a true lower bound, and an estimate."""
        return np.asarray(self._in_turn(sketch, {}).time + np.zeros((2, len(self.sites))))

    def _in_turn(self, program: Program, known: dict[Node, _Usage]) -> _Usage:
        plain = sum(float(node.seconds) for node in program if isinstance(node, Work))
        usages = []
        for node in program:
            if node not in known and (usage := self._of_node(node, known)):
                known[node] = usage
            usages += [known[node]] if node in known else []
        return _Usage(plain + sum(usage.time for usage in usages), _added(usages))

    def _of_node(self, node: Node, known: dict[Node, _Usage]) -> _Usage | None:
        """None for plain work, which takes the same time at every site."""
        match node:
            case AxisTransfer():
                if node.key not in self._transfers:
                    self._transfers[node.key] = self._of_transfer(node)
                return self._transfers[node.key]
            case Repeat():
                time, busy = self._in_turn(node.body, known)
                return _Usage(node.times * time, {over: node.times * each for over, each in busy.items()})
            case Parallel():
                return self._side_by_side([self._in_turn(branch, known) for branch in node.branches])
        return None

    def _of_transfer(self, transfer: AxisTransfer) -> _Usage:
        along = self.groups(transfer.over)
        if transfer.devices < along.slices[0] * along.in_slice[0] * along.cores[0]:
            return _Usage(least_seconds(self.topology, transfer), {})  # Its groups are parts of the axes'.
        time, busy = along.seconds(transfer)
        return _Usage(time, {transfer.over: busy})

    def _side_by_side(self, branches: list[_Usage]) -> _Usage:
        """Groups along the same axes have the same links, so their busy times add up for certain.

        Others share only some. A branch is likely to be slowed there for as long as it meets them at work.
        """
        busy, zeros = _added(branches), np.zeros((2, len(self.sites)))
        times = [branch.time + zeros for branch in branches]
        least, longest = reduce(np.maximum, [*times, *busy.values()])
        if sum(bool(branch.busy) for branch in branches) > 1:
            loads = [self._by_physical_axis(branch) for branch in branches]
            total = sum(loads)
            meetings = [(own * (total - own)).max(axis=0) / longest for own in loads]
            slowed = [time[1] + meeting for time, meeting in zip(times, meetings, strict=True)]
            longest = reduce(np.maximum, slowed, longest)
        return _Usage(np.array([least, longest]), busy)

    def _by_physical_axis(self, usage: _Usage) -> Floats:
        nothing = np.zeros((1, len(self.sites)))
        return sum((busy[1] * self.groups(over).uses for over, busy in usage.busy.items()), nothing)


def _added(usages: list[_Usage]) -> dict[tuple[str, ...], Floats]:
    total: dict[tuple[str, ...], Any] = defaultdict(float)
    for usage in usages:
        for over, busy in usage.busy.items():
            total[over] = total[over] + busy
    return total
