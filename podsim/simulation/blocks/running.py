"""Running basic blocks as tasks in the link model. A chip's process only enters a block and leaves it."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import cast

import numpy as np

from podsim.arrays import Ints
from podsim.cost.bounds import launch_of
from podsim.fabric.seam import RunningTasks, TaskRunner
from podsim.program import Transfer, Work
from podsim.simulation.blocks.finding import BasicBlock
from podsim.simulation.events import Signal
from podsim.simulation.links import LinkDriver, Running
from podsim.simulation.log import Entry, Scope


class _Grid:
    """A block's tasks, as [node, chip], and its runs. If it ends together, the exit is a single task."""

    def __init__(self, block: BasicBlock, links: LinkDriver) -> None:
        self.block, self.ranks = block, np.sort(links.binding.symmetry.representatives_in(block.chips))
        self.columns = {rank: column for column, rank in enumerate(self.ranks.tolist())}
        self.width = len(self.ranks)
        self.exit = (len(block.ops) + 1) * self.width
        self.size = self.exit + (1 if block.ends_together else self.width)
        self.routed = [links.binding.of(op) for op in block.ops]
        self.members = {
            index: self.ranks.searchsorted(routed.ranks) for index, routed in enumerate(self.routed) if routed
        }
        """For each operation that the link model times, the column of each of its members."""
        self.entered = [0] * self.width
        """How often each chip has entered it."""
        self.runs: dict[int, _Run] = {}
        self.free: list[int] = []
        """The first tasks of runs that have ended, to be used again."""

    def edges(self) -> tuple[Ints, Ints]:
        earlier, later = np.array(self.block.edges).T[:, :, None] * self.width + np.arange(self.width)
        return earlier.ravel(), np.minimum(later.ravel(), self.size - 1)


@dataclass(eq=False)
class _Run:
    grid: _Grid
    number: int
    first: int
    """Its first task."""
    entries: list[Entry]
    in_fabric: list[Running]
    exits_left: int
    scope: Scope
    rounds_left: int
    """Those of its block that follow it."""
    signals: dict[int, Signal] = field(default_factory=dict)
    """By exit task."""


class BlockRuns:
    def __init__(self, links: LinkDriver) -> None:
        self.links, self.env, self.log = links, links.env, links.log
        self.grids: dict[BasicBlock, _Grid] = {}
        self.entering: list[int] = []
        self.leaving: dict[int, _Run] = {}
        """By exit task."""
        links.on_turn = self._take_turn

    @cached_property
    def tasks(self) -> TaskRunner:
        return cast(RunningTasks, self.links.fabric).task_runner()

    def enter(self, block: BasicBlock, rank: int, scope: Scope) -> Signal:
        """Start a chip on `block` now. The event marks its end."""
        grid = self.grids.get(block)
        if grid is None:
            grid = self.grids[block] = _Grid(block, self.links)
        column = grid.columns[rank]
        number = grid.entered[column]
        grid.entered[column] = number + 1
        run = grid.runs.get(number) or self._open(grid, number, scope, block.times - 1)
        self.entering.append(run.first + column)
        self.links.wake()
        exit_task = run.first + grid.exit + (0 if block.ends_together else column)
        signal = run.signals.get(exit_task)
        if signal is None:
            signal = run.signals[exit_task] = Signal(self.env)
            self.leaving[exit_task] = run
        return signal

    def _open(self, grid: _Grid, number: int, scope: Scope, rounds_left: int) -> _Run:
        first = grid.free.pop() if grid.free else self.tasks.add(grid.size, *grid.edges())
        entries = [self.log.begin_all(op, scope) for op in grid.block.ops]
        delays, in_fabric = np.zeros(grid.size, np.int64), []
        by_op = delays[grid.width : grid.exit].reshape(-1, grid.width)
        for index, entry in enumerate(entries):
            if isinstance(entry.op, Work):
                by_op[index] = entry.ticks[grid.ranks] if entry.ticks.ndim else entry.ticks
            if routed := grid.routed[index]:
                members = grid.members[index]
                # The link model times all of a kernel that shares HBM, and all of a transfer but its launch.
                op, topology = entry.op, self.links.binding.topology
                by_op[index, members] = launch_of(op, topology) if isinstance(op, Transfer) else 0
                in_fabric.append(running := Running(entry, routed, 0, {}))
                self.tasks.attach(first + (index + 1) * grid.width + members, self.links.number(running))
        self.tasks.reset(first, delays)
        exits = grid.size - grid.exit
        run = grid.runs[number] = _Run(grid, number, first, entries, in_fabric, exits, scope, rounds_left)
        return run

    def _next_round(self, ended: _Run, signal: Signal, _: object) -> None:
        """Start all the chips again. They go on waiting for `signal`."""
        grid = ended.grid
        run = self._open(grid, ended.number, ended.scope, ended.rounds_left - 1)
        self.entering += range(run.first, run.first + grid.width)
        run.signals[run.first + grid.exit], self.leaving[run.first + grid.exit] = signal, run
        self.links.wake()

    def _take_turn(self) -> bool:
        """Pass on the chips that have entered, and wake those that leave. Returns whether any leave."""
        if not self.leaving:
            return False
        if self.entering:
            self.tasks.begin(self.entering, self.env.now)
            self.entering = []
        exits = self.tasks.take_exits()
        for task, time in sorted(exits):
            run = self.leaving.pop(task)
            run.exits_left -= 1
            if not run.exits_left:
                self._close(run)
            signal = run.signals.pop(task)
            then = partial(self._next_round, run, signal) if run.rounds_left else signal.fire
            self.env.alarm(time).callbacks.append(then)
        return bool(exits)

    def _close(self, run: _Run) -> None:
        grid = run.grid
        times = self.tasks.times(run.first + grid.width, grid.exit - grid.width)
        for entry, starts, ends in zip(
            run.entries, *(each.reshape(-1, grid.width) for each in times), strict=True
        ):
            self.log.end_all(entry, grid.ranks, starts, ends)
        for running in run.in_fabric:
            self.links.close(running)
        del grid.runs[run.number]
        grid.free.append(run.first)
