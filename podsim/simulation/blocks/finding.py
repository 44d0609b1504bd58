"""Finding a program's basic blocks: stretches that the link model can run without the chips' processes.

A block is work and transfers, in turn or side by side, among the same chips. Nothing in it can wait for a
unit, or stand behind another send, so each operation starts exactly when those before it have ended.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.program import Barrier, Node, Parallel, Program, Repeat, Section, Transfer, Work, walk
from podsim.simulation.binding import Binding, RoutedTransfer
from podsim.simulation.loops.parts import is_on_host

FEWEST_CHIPS = 16  # With fewer processes, stepping through each is quicker than filling a block's arrays.
# A block holds rows in the engine for all its operations at once. Past these it is cut, to spare memory.
MOST_OPERATIONS, MOST_PIECES = 64, 2**22
ENTRY = 0


@dataclass(frozen=True, eq=False)
class BasicBlock:
    """A graph whose node 0 is the entry, whose next nodes are `ops`, and whose last is the exit."""

    ops: list[Work | Transfer]
    edges: list[tuple[int, int]]
    chips: Ints | None
    ends_together: bool
    """Whether what follows waits for all its chips, so that none need be woken before the last."""
    times: int = 1
    """How often it runs. All its chips meet between two rounds, and are woken only after the last."""


class _Size(NamedTuple):
    operations: int
    pieces: int


def find_blocks(
    program: Program, binding: Binding, queues: Callable[[Transfer], bool], takes_loops: bool
) -> dict[int, list[Node | BasicBlock]]:
    """For the `id` of `program`, and of those in it that run alone: its nodes, with blocks in place of some.

    `queues` says whether a transfer may stand behind another. With `takes_loops`, a block may be a whole
    loop, whose rounds then cannot be copied.
    """
    # Chips take their turns on a host in the order in which they are woken, which a block does not keep.
    on_hosts = any(is_on_host(op) for op, *_ in binding.visits)
    if on_hosts or len(binding.symmetry.chips) < FEWEST_CHIPS:
        return {}
    alone: dict[int, Program] = {}
    beside: dict[int, Program] = {}
    _sort_programs(program, alone, beside)
    finder = _Finder(binding, queues, takes_loops)
    return {
        key: list(finder.nodes(each, is_whole=each is program))
        for key, each in alone.items()
        if key not in beside
    }


def _sort_programs(program: Program, found: dict[int, Program], beside: dict[int, Program]) -> None:
    """Note it in `found`, and likewise those in it. Any that have others next to them go in `beside`."""
    if id(program) not in found:
        found[id(program)] = program
        for node in program:
            for part in node.parts:
                _sort_programs(part, found if isinstance(node, Section | Repeat) else beside, beside)


class _Finder:
    def __init__(self, binding: Binding, queues: Callable[[Transfer], bool], takes_loops: bool) -> None:
        self.binding, self.queues, self.takes_loops = binding, queues, takes_loops

    def nodes(self, program: Program, is_whole: bool) -> Iterator[Node | BasicBlock]:
        start = 0
        while start < len(program):
            stop = self._end_of_block(program, start)
            stretch, chips = program[start:stop], program[start].chips
            if any(self._traffic(stretch)):
                meets = stop < len(program) and _is_barrier_for(program[stop], chips)
                yield _block(stretch, ends_together=meets or (is_whole and stop == len(program)))
            else:
                yield from stretch or [self._loop(program[start]) or program[start]]
            start = max(stop, start + 1)

    def _traffic(self, program: Program) -> list[RoutedTransfer | None]:
        """What each operation gives the link model, if anything."""
        return [self.binding.of(op) for op, *_ in walk(program) if not isinstance(op, Section)]

    def _loop(self, node: Node) -> BasicBlock | None:
        """One block for a loop, if each round is a block and then a barrier of the same chips."""
        if self.takes_loops and isinstance(node, Repeat) and node.times:
            match list(self.nodes(node.body, is_whole=False)):
                case [BasicBlock(times=1) as block, Barrier(chips)] if _are_same(block.chips, chips):
                    return replace(block, times=node.times)
        return None

    def _end_of_block(self, program: Program, start: int) -> int:
        chips, operations, pieces = program[start].chips, 0, 0
        if len(self.binding.symmetry.representatives_in(chips)) < FEWEST_CHIPS:
            return start
        for index in range(start, len(program)):
            if not self._suits(program[index], chips):
                return index
            size = self._size(program[index])
            operations, pieces = operations + size.operations, pieces + size.pieces
            is_large = operations > MOST_OPERATIONS or pieces > MOST_PIECES
            if is_large and (index > start or operations > 1):
                return index
        return len(program)

    def _suits(self, node: Node, chips: Ints | None) -> bool:
        if isinstance(node, Parallel):
            if not all(self._suits(each, chips) for branch in node.branches for each in branch):
                return False
            units = [{op.unit for op, *_ in walk(each) if isinstance(op, Work)} for each in node.branches]
            return sum(map(len, units)) == len(set().union(*units))
        if not (isinstance(node, Work | Transfer) and _are_same(node.chips, chips)):
            return False
        routed = self.binding.of(node)
        is_dense = routed and routed.traffic.hubs
        return not (is_dense or (isinstance(node, Transfer) and self.queues(node)))

    def _size(self, node: Node) -> _Size:
        found = self._traffic((node,))
        return _Size(len(found), sum(len(routed.traffic.pieces.sizes) for routed in found if routed))


def _are_same(one: Ints | None, other: Ints | None) -> bool:
    if one is None or other is None:
        return one is other
    return one is other or np.array_equal(np.sort(one), np.sort(other))


def _is_barrier_for(node: Node, chips: Ints | None) -> bool:
    return isinstance(node, Barrier) and (node.chips is None or _are_same(node.chips, chips))


def _block(stretch: Program, ends_together: bool) -> BasicBlock:
    ops: list[Work | Transfer] = []
    edges: list[tuple[int, int]] = []

    def add(program: Program, before: list[int]) -> list[int]:
        """Returns the nodes with which `program` ends."""
        for node in program:
            if isinstance(node, Work | Transfer):
                ops.append(node)
                edges.extend((earlier, len(ops)) for earlier in before)
                before = [len(ops)]
            else:
                before = sorted({last for branch in node.parts for last in add(branch, before)}) or before
        return before

    edges += [(last, len(ops) + 1) for last in add(stretch, [ENTRY])]
    return BasicBlock(ops, edges, stretch[0].chips, ends_together)
