"""All the chips of one run, and what they share."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Generic, TypeVar

import simpy

from podsim.arrays import Ints
from podsim.cost.bounds import launch_of
from podsim.network.symmetry import Symmetry
from podsim.program import Barrier, Node, Parallel, Program, Transfer, chips_of
from podsim.simulation.binding import Binding
from podsim.simulation.blocks.finding import BasicBlock, find_blocks
from podsim.simulation.blocks.running import BlockRuns
from podsim.simulation.departures import Departures
from podsim.simulation.events import Clock
from podsim.simulation.jitter import Draws
from podsim.simulation.links import LinkDriver
from podsim.simulation.log import Log, Scope
from podsim.simulation.loops.copying import Loops
from podsim.simulation.units import Units

T = TypeVar("T")


class Pod:
    """It has a process for each of the symmetry's representatives."""

    def __init__(
        self,
        binding: Binding,
        programs: list[Program],
        draws: Draws | None,
        on_progress: Callable[[int], None],
    ) -> None:
        self.binding, self.symmetry = binding, binding.symmetry
        self.launch = cache(partial(launch_of, topology=binding.topology))
        self.env = Clock(on_progress)
        self.never = self.env.event()
        self.log = Log(binding, programs, draws)
        self.links = _kind_of_links(binding)(self.env, self.log, binding)
        self.departures = Departures(self.links)
        self.units = Units(self.env, self.log, binding, self.links)
        self.loops = Loops(self.env, self.log, self.links.plan)
        self.meetings: dict[Barrier, tuple[int, simpy.Event]] = {}
        self.blocks = BlockRuns(self.links)
        self.programs: dict[int, Shares[Node | BasicBlock]] = {}
        self.parallels: dict[Parallel, Shares[Program]] = {}

    def use_blocks(self, program: Program, copies_rounds: bool) -> None:
        """Leave what it can of `program`, which all the chips run, to the link model."""
        found = find_blocks(program, self.binding, self.departures.queues, takes_loops=not copies_rounds)
        for key, nodes in found.items():
            self.programs[key] = Shares(nodes, [node.chips for node in nodes], self.symmetry)

    def close(self) -> None:
        """Its processes refer back to it, so they would hold their memory until a collection."""
        self.never.callbacks.clear()
        for part in (self.links, self.blocks, self.loops, self):
            vars(part).clear()

    def transfer(self, transfer: Transfer, rank: int, scope: Scope) -> simpy.Event:
        entry = self.log.begin(transfer, rank, self.env.now, scope)
        if routed := self.links.routed(entry, transfer):
            start = self.env.now + self.launch(transfer)
            if self.departures.queues(transfer):
                return self.departures.join(entry, routed, rank, start)
            return self.links.join(entry, routed, routed.member_of[rank], start)
        self.log.end(entry, rank, self.env.now)
        return self.env.alarm(self.env.now)

    def meet(self, barrier: Barrier) -> simpy.Event:
        """Bring one more chip to `barrier`. The event marks the last one's arrival."""
        absent, event = self.meetings.get(barrier) or (
            len(self.symmetry.representatives_in(barrier.chips)),
            self.env.event(),
        )
        if absent == 1:
            self.meetings.pop(barrier, None)
            return event.succeed()
        self.meetings[barrier] = absent - 1, event
        return event

    def share(self, program: Program, rank: int) -> Sequence[Node | BasicBlock]:
        """The nodes of `program` that a chip takes part in."""
        shares = self.programs.get(id(program))
        if shares is None:
            shares = self.programs[id(program)] = Shares(
                program, [node.chips for node in program], self.symmetry
            )
        return shares.of(rank)

    def branches(self, parallel: Parallel, rank: int) -> Sequence[Program]:
        shares = self.parallels.get(parallel)
        if shares is None:
            shares = self.parallels[parallel] = Shares(
                parallel.branches, list(map(chips_of, parallel.branches)), self.symmetry
            )
        return shares.of(rank)


def _kind_of_links(binding: Binding) -> type[LinkDriver]:
    if not binding.faults:
        return LinkDriver
    # Numba is slow to import, and a run that only computes has no need of it.
    from podsim.simulation.faults.links import ChangingLinks

    return ChangingLinks


class Shares(Generic[T]):
    """Finds a chip's items without a look at the others', of which there may be thousands."""

    def __init__(self, items: Sequence[T], chips: Sequence[Ints | None], symmetry: Symmetry) -> None:
        self.items = items
        self.common = [index for index, ranks in enumerate(chips) if ranks is None]
        self.own: dict[int, list[int]] = defaultdict(list)
        for index, ranks in enumerate(chips):
            for rank in () if ranks is None else symmetry.representatives_in(ranks).tolist():
                self.own[rank].append(index)

    def of(self, rank: int) -> Sequence[T]:
        if len(self.common) == len(self.items):
            return self.items
        return [self.items[index] for index in sorted(self.common + self.own.get(rank, []))]
