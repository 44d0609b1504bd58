"""The two ways through a program: a list of its operations, and its longest chain."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from podsim.program.nodes import Barrier, Graph, Node, Parallel, Program, Repeat, Section, Transfer, Work

Times = NDArray[Any]


class Visit(NamedTuple):
    op: Work | Transfer | Section
    runs: int
    overlaps: bool
    """Whether the program may run something else beside it."""


def walk(program: Program, runs: int = 1, overlaps: bool = False) -> Iterator[Visit]:
    """Every operation in `program`, in order."""
    for node in program:
        if isinstance(node, Work | Transfer | Section):
            yield Visit(node, runs, overlaps)
        rounds = node.times if isinstance(node, Repeat) else 1
        for part in node.parts:
            yield from walk(part, runs * rounds, overlaps or len(node.parts) > 1)


class LongestChain(ABC):
    """Follows the longest chain through a program, for an array of times at once.

    A subclass says what the times are, and what each operation does to them. It may change them in place.
    """

    @abstractmethod
    def after_work(self, work: Work, times: Times) -> Times: ...

    @abstractmethod
    def after_transfer(self, transfer: Transfer, times: Times) -> Times: ...

    def after_barrier(self, barrier: Barrier, times: Times) -> Times:
        return times

    def at_start(self, section: Section, times: Times) -> Times:
        return times

    def after_repeat(self, repeat: Repeat, times: Times) -> Times:
        return np.asarray(times + repeat.times * self.after(repeat.body, np.zeros_like(times)))

    def after(self, program: Program, times: Times) -> Times:
        """When `program` can have ended, if it starts at `times`."""
        times = times.copy()
        for node in program:
            times = self._after_node(node, times)
        return times

    def _after_node(self, node: Node, times: Times) -> Times:
        match node:
            case Work():
                return self.after_work(node, times)
            case Transfer():
                return self.after_transfer(node, times)
            case Barrier():
                return self.after_barrier(node, times)
            case Section():
                # A chip's own program does not say when the others join its transfers, so it bounds nothing.
                return times if node.is_own else self.after(node.body, self.at_start(node, times))
            case Repeat():
                return self.after_repeat(node, times)
            case Parallel():
                return self._after_tasks(node.branches, [[]] * len(node.branches), times)
            case Graph():
                return self._after_tasks(node.tasks, node.followers, times)

    def _after_tasks(self, tasks: tuple[Program, ...], followers: list[list[int]], times: Times) -> Times:
        starts: dict[int, Times] = {}
        latest = times
        for task, program in enumerate(tasks):
            end = self.after(program, starts.pop(task, times))
            latest = np.maximum(latest, end)
            for follower in followers[task]:
                starts[follower] = np.maximum(starts.get(follower, end), end)
        return latest
