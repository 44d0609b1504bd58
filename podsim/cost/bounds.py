"""A lower bound on a run's time: no order or sharing of the same work and transfers could be faster.

Chips and links are given by their class under the run's symmetry, and times are in ticks.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from podsim.arrays import Ints
from podsim.clock import TICKS, check_span, ticks
from podsim.network import Topology
from podsim.network.symmetry import Symmetry
from podsim.program import Barrier, Graph, Node, Operation, Parallel, Program, Repeat, Section, Transfer, Work
from podsim.program.transfers import GroupTransfer


@dataclass(frozen=True, eq=False)
class Demand:
    """What one run of a transfer asks of the pod. Times are lower bounds."""

    chips: Ints
    links: Ints
    link_time: Ints
    """How long each of `links` sends."""
    floor: Ints
    """For each of `chips`, the time from the first one's start to its own end."""
    own_time: Ints
    """For each of `chips`, the time from its own start to its end."""
    least_time: int


def duration(work: Work, topology: Topology) -> Ints:
    """The ticks that `work` takes alone: one number, or one for each rank."""
    seconds, slow = np.asarray(work.seconds, float), topology.chip_speeds
    if slow and work.unit != "host":
        seconds = np.broadcast_to(seconds, topology.chips).copy()
        seconds[list(slow)] /= list(slow.values())
    check_span(seconds.max())
    return np.asarray(np.rint(seconds * TICKS), np.int64)


def launch(topology: Topology, is_collective: bool = True) -> int:
    """The fixed cost of a transfer. The chips of a collective or an all-to-all first meet at a barrier."""
    ici = topology.chip and topology.chip.ici
    return ticks(ici.launch + is_collective * ici.barrier) if ici else 0


def launch_of(transfer: Transfer, topology: Topology) -> int:
    return round(launch(topology, isinstance(transfer, GroupTransfer)) * transfer.time_scale)


class Bounds:
    """Two lower bounds on a run's time: its longest chain of steps, and its busiest link or unit.

    Along a chain, `times` holds the earliest time for each class of chips, and then for whichever is last.
    """

    def __init__(
        self, symmetry: Symmetry, demand: Callable[[Transfer], Demand | None], work_scale: float = 1.0
    ) -> None:
        """No work takes less than `work_scale` times its stated length."""
        self.symmetry, self.demand, self.work_scale = symmetry, demand, work_scale

    def longest_chain(self, program: Program) -> int:
        """The time that the longest chain of steps needs, each with the links and units to itself."""
        return int(self._after(program, np.zeros(len(self.symmetry.chips) + 1, np.int64)).max())

    def busiest_resource(self, runs: Iterable[tuple[Operation, Ints | None, int]]) -> int:
        """The time that the busiest link or unit needs. `runs` holds operations, their ranks and counts."""
        symmetry = self.symmetry
        demands: Counter[Demand] = Counter()
        launches = []
        unit_time: dict[str, Ints] = defaultdict(lambda: np.zeros(len(symmetry.chips), np.int64))
        for op, ranks, count in runs:
            if isinstance(op, Work):
                chips, time = self._work(op, ranks)
                unit_time[op.unit][chips] += count * time
            elif isinstance(op, Transfer) and (demand := self.demand(op)):
                demands[demand] += count
                launches.append(launch_of(op, symmetry.topology))
        if "host" in unit_time:
            first_of_host = np.unique(symmetry.topology.hosts[symmetry.chips], return_index=True)[1]
            unit_time["host"] = np.add.reduceat(unit_time["host"], first_of_host)
        on_links = min(launches, default=0) + self._busiest_link(demands)
        return max([int(on_links), *(int(times.max()) for times in unit_time.values())])

    def _busiest_link(self, demands: Counter[Demand]) -> int:
        if not demands:
            return 0
        link_time = np.zeros(len(self.symmetry.links), np.int64)
        for demand, count in demands.items():
            link_time[demand.links] += count * demand.link_time
        return int((link_time + self.symmetry.latency).max(where=link_time > 0, initial=0))

    def _after(self, program: Program, times: Ints) -> Ints:
        """When `program` can have ended, if it starts at `times`."""
        times = times.copy()
        for node in program:
            times = self._after_node(node, times)
        return times

    def _after_node(self, node: Node, times: Ints) -> Ints:
        """It may change `times` in place."""
        match node:
            case Work():
                return self._after_work(node, times)
            case Transfer():
                return self._after_transfer(node, times)
            case Repeat():
                return self._after_repeat(node, times)
            case Parallel():
                return self._after_tasks(node.branches, [[]] * len(node.branches), times)
            case Graph():
                return self._after_tasks(node.tasks, node.followers, times)
            case Barrier():
                # The slice that stands for all chips also takes in the time of whichever is last.
                chips = self._classes(node.chips)
                times[chips] = times[chips].max()
            # A chip's own program does not say when the others join its transfers, so it bounds nothing.
            case Section(is_own=False):
                if node.start:
                    chips = self._classes(node.chips)
                    times[chips] = np.maximum(times[chips], ticks(node.start))
                return self._after(node.body, times)
        return times

    def _after_tasks(self, tasks: tuple[Program, ...], followers: list[list[int]], times: Ints) -> Ints:
        starts: dict[int, Ints] = {}
        latest = times
        for task, program in enumerate(tasks):
            end = self._after(program, starts.pop(task, times))
            latest = np.maximum(latest, end)
            for follower in followers[task]:
                starts[follower] = np.maximum(starts.get(follower, end), end)
        return latest

    def _after_work(self, work: Work, times: Ints) -> Ints:
        chips, time = self._work(work, work.chips)
        times[:-1][chips] += time
        if work.chips is None:
            times[-1] += time.min()
        return times

    def _after_transfer(self, transfer: Transfer, times: Ints) -> Ints:
        if demand := self.demand(transfer):
            fixed = launch_of(transfer, self.symmetry.topology)
            starts = times[demand.chips] + fixed
            times[demand.chips] = np.maximum(starts + demand.own_time, starts.min() + demand.floor)
            own = fixed + demand.own_time.min() if transfer.chips is None else 0
            times[-1] = max(times[-1] + own, starts.min() + demand.least_time)
        return times

    def _after_repeat(self, repeat: Repeat, times: Ints) -> Ints:
        """Take the chips as level with the earliest. Every round then moves them all on by the least gain."""
        involved = self._classes(repeat.chips)
        starts = times[:-1][involved]
        if not len(starts):
            return times
        gains = self._after(repeat.body, np.zeros_like(times))
        least = int(gains[:-1][involved].min())
        check_span(repeat.times * least / TICKS)
        last_start = starts.min() + (repeat.times - 1) * least
        times[:-1][involved] = np.maximum(starts, last_start + gains[:-1][involved])
        times[-1] = max(times[-1], last_start + gains[-1])
        return times

    def _classes(self, ranks: Ints | None) -> Ints | slice:
        if ranks is None:
            return slice(None)
        return self.symmetry.chip_classes[self.symmetry.representatives_in(ranks)]

    def _work(self, work: Work, ranks: Ints | None) -> tuple[Ints | slice, Ints]:
        """The classes of `ranks`, and the time that `work` takes on them."""
        time = duration(work, self.symmetry.topology)
        time = time if self.work_scale == 1 else np.asarray(time * self.work_scale, np.int64)
        return self._classes(ranks), time[self.symmetry.representatives_in(ranks)] if time.ndim else time
