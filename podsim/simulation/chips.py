"""A chip: the SimPy process that steps through a program."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import simpy

from podsim.clock import ticks
from podsim.program import Barrier, Graph, Parallel, Program, Repeat, Section, Transfer, Work
from podsim.simulation.blocks.finding import BasicBlock
from podsim.simulation.events import Process, Signal
from podsim.simulation.log import Scope
from podsim.simulation.loops.copying import SoloLoop
from podsim.simulation.pod import Pod

Forks = tuple[list[simpy.Event | None], ...] | None
"""The branches' ends, for each `Parallel` that a program is in. None if what runs beside it is unknown."""


class RunningChip:
    """Runs programs on one chip."""

    __slots__ = ("pod", "rank")

    def __init__(self, pod: Pod, rank: int) -> None:
        self.pod, self.rank = pod, rank

    def run(self, program: Program, scope: Scope, forks: Forks) -> Process:
        """Run the nodes that concern this chip, in order."""
        pod, rank = self.pod, self.rank
        for node in pod.share(program, rank):
            if type(node) is Work:
                yield pod.units.work(node, rank, scope)
            elif isinstance(node, Transfer):
                yield pod.transfer(node, rank, scope)
            elif type(node) is BasicBlock:
                yield pod.blocks.enter(node, rank, scope)
            elif type(node) is Parallel:
                yield from self._fork(pod.branches(node, rank), scope, forks)
            elif type(node) is Barrier:
                yield pod.meet(node)
            elif type(node) is Graph:
                yield from self._run_graph(node, scope)
            elif type(node) is Repeat:
                yield from self._repeat(node, scope, forks)
            elif type(node) is Section:
                if node.start and ticks(node.start) > pod.env.now:
                    yield pod.env.alarm(ticks(node.start))
                entry = pod.log.begin(node, rank, pod.env.now, scope)
                yield from self.run(node.body, scope._replace(sections=(*scope.sections, entry)), forks)
                pod.log.end(entry, rank, pod.env.now)

    def start(self, program: Program, scope: Scope, forks: Forks = None) -> simpy.Event:
        """Begin `program` now, beside whatever else the chip does. The event marks its end."""
        steps = self.run(program, scope, forks)
        first = next(steps, None)
        if first is None:
            return self.pod.env.alarm(self.pod.env.now)
        if len(program) == 1 and isinstance(program[0], (Work, Transfer)):
            return first
        return self.pod.env.process(_carry_on(first, steps))

    def _fork(self, branches: Sequence[Program], scope: Scope, forks: Forks) -> Iterable[Any]:
        ends: list[simpy.Event | None] = [None] * len(branches)
        inside = None if forks is None else (*forks, ends)
        for index, branch in enumerate(branches):
            ends[index] = self.start(branch, scope, inside)
        return ends

    def _repeat(self, repeat: Repeat, scope: Scope, forks: Forks) -> Process:
        env = self.pod.env
        if forks is None or not (loop := self.pod.loops.enter(repeat, self.rank, scope, not forks)):
            for _ in range(repeat.times):
                yield from self.run(repeat.body, scope, forks)
        elif isinstance(loop, SoloLoop):
            start = env.now
            yield from self.run(repeat.body, loop.scope, forks)
            yield env.alarm(env.now + loop.rest_after(self.rank, env.now - start))
        else:
            for done in count():
                if sleep := loop.end_round(self.rank, done, _is_alone(forks)):
                    yield env.alarm(env.now + sleep)
                if not (inside := loop.scope_of(done)):
                    break
                yield from self.run(repeat.body, inside, forks)

    def _run_graph(self, graph: Graph, scope: Scope) -> Process:
        waiting = [len(earlier) for earlier in graph.after]
        left, finished = len(graph.tasks), Signal(self.pod.env)

        def begin(task: int) -> None:
            self.start(graph.tasks[task], scope).callbacks.append(lambda _: end(task))

        def end(task: int) -> None:
            nonlocal left
            left -= 1
            for follower in graph.followers[task]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    begin(follower)
            if not left:
                finished.fire()

        for task in [task for task, earlier in enumerate(waiting) if not earlier]:
            begin(task)
        if left:
            yield finished


def _is_alone(forks: tuple[list[simpy.Event | None], ...]) -> bool:
    """Whether every branch but the caller's own has ended."""
    return all(sum(end is None or not end.processed for end in ends) == 1 for ends in forks)


def _carry_on(first: simpy.Event, steps: Process) -> Process:
    yield first
    yield from steps
