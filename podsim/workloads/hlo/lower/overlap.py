"""Deciding what each operation waits for, and so what runs beside it.

The rounds of a loop overlap too, as the TPU compiler arranges and the `transformer` step assumes: a round's
weights are fetched beside the round before, and its gradients are reduced beside the round after.
"""

from collections.abc import Hashable
from typing import NamedTuple

from podsim.program import Graph, Program, Repeat, together, walk
from podsim.workloads.hlo.analyse.fusion import Kernel, is_computed
from podsim.workloads.hlo.analyse.offload import bytes_moved
from podsim.workloads.hlo.analyse.values import COLLECTIVES, Flat, Value

FETCHES = ("all-gather", "to-device")
_STORES = ("all-reduce", "reduce-scatter", "to-host")
LONG_LOOP = 100
"""A loop of more operations than this runs alone, so that its rounds need not all be simulated."""


class TaskGraph:
    """Each task waits for its data and, if `in_order`, for all before it that is not asynchronous.

    With `collective_matmul`, a multiply runs beside the gather of its input and the reduction of its result.
    """

    blocking: frozenset[int]
    """What the chip has last had to wait for, if `in_order`."""

    def __init__(self, in_order: bool, collective_matmul: bool) -> None:
        self.in_order, self.collective_matmul = in_order, collective_matmul
        self.finished: Program = ()
        self._begin_graph()

    def add(self, kernel: Kernel, program: Program, queue: Hashable = None) -> None:
        """Tasks with the same `queue` run in turn. An empty `program` only hands on what it waits for."""
        root = kernel.root
        if root.calls and _has_long_loop(program):
            self.finished = self.program() + program
            self._begin_graph()
            return
        needs = self.blocking.union(
            *(self.needs.get(operand, ()) for value in kernel.values for operand in value.operands)
        )
        if program:
            task, kind = len(self.tasks), "multiply" if kernel.multiplies else root.opcode
            beside = self._beside(kind, needs)
            waits = (needs - beside).union(*(self.after[other] for other in beside))
            if queue is not None:
                waits |= self.queues.get(queue, frozenset())
                self.queues[queue] = frozenset([task])
            self.after.append(tuple(sorted(waits)))
            self.tasks.append(program)
            self.kinds.append(kind)
            needs = beside | {task}
        self.needs |= dict.fromkeys(kernel.outputs, needs)
        if self.in_order and not root.asynchronous and (program or root.opcode == "done"):
            self.blocking = needs

    def program(self) -> Program:
        if all(task - 1 in after for task, after in enumerate(self.after) if task):
            return self.finished + tuple(node for task in self.tasks for node in task)
        return (*self.finished, Graph(tuple(self.tasks), tuple(self.after)))

    def _beside(self, kind: str, needs: frozenset[int]) -> frozenset[int]:
        """Those of a task's `needs` that it starts together with, as both are cut into pieces."""
        if not self.collective_matmul:
            return frozenset()
        partners = {"multiply": ["all-gather"], "all-reduce": ["multiply"], "reduce-scatter": ["multiply"]}
        return frozenset(task for task in needs if self.kinds[task] in partners.get(kind, []))

    def _begin_graph(self) -> None:
        self.tasks: list[Program] = []
        self.kinds: list[str] = []
        self.after: list[tuple[int, ...]] = []
        self.needs: dict[Value, frozenset[int]] = {}
        self.queues: dict[Hashable, frozenset[int]] = {}
        self.blocking = frozenset()


def _has_long_loop(program: Program) -> bool:
    loops = tuple(node for node in program if isinstance(node, Repeat))
    return bool(loops) and sum(visit.runs for visit in walk(program)) > LONG_LOOP


class LoopStages(NamedTuple):
    """The kernels of a loop's body: those that run a round ahead, in their own round, and a round behind."""

    early: list[Kernel]
    main: list[Kernel]
    late: list[Kernel]


def stages(body: Flat, kernels: list[Kernel]) -> LoopStages:
    maker = {value: kernel for kernel in kernels for value in kernel.outputs}
    needs = {kernel: [maker[value] for value in kernel.inputs] for kernel in kernels}
    early = _early(body, kernels, needs)
    late = _late(body, kernels, needs) - early
    return LoopStages(
        [kernel for kernel in kernels if kernel in early],
        [kernel for kernel in kernels if kernel not in early and kernel not in late],
        [kernel for kernel in kernels if kernel in late],
    )


def pipelined(times: int, early: Program, main: Program, late: Program, end: Program) -> Program:
    """`times` rounds, which are at least 2. Those in the middle finish with `end`.

    `main` comes last, so that the short kernels which feed a transfer are first in the queue.
    """
    if not (early or late):
        return (Repeat(times, main),) if main else ()
    middle = (Repeat(times - 2, together(early, late, main) + end),) if times > 2 else ()
    return (*early, *together(early, main), *middle, *together(late, main), *late)


def _is_light(kernel: Kernel) -> bool:
    """Whether it only moves data, or converts it on the way."""
    root = kernel.root
    moves = root.opcode in COLLECTIVES or bytes_moved(root) is not None
    return moves or (is_computed(root) and not kernel.multiplies)


def _early(body: Flat, kernels: list[Kernel], needs: dict[Kernel, list[Kernel]]) -> set[Kernel]:
    """Fetches that need nothing from the round before but its counter, with all that they need."""
    steady = {
        each for each in body.parameters if each.same_as or (each.array.is_integer and not each.array.dims)
    }
    able: set[Kernel] = set()
    for kernel in kernels:
        if kernel.root in steady or (_is_light(kernel) and able.issuperset(needs[kernel])):
            able.add(kernel)
    early: set[Kernel] = set()
    for kernel in reversed(kernels):
        if kernel in early or (kernel in able and kernel.root.opcode in FETCHES):
            early.update([kernel, *needs[kernel]])
    return early


def _late(body: Flat, kernels: list[Kernel], needs: dict[Kernel, list[Kernel]]) -> set[Kernel]:
    """Stores whose results are only collected for the loop's end, with all that follows from them."""
    read_again = {
        output
        for parameter, output in zip(body.parameters, body.outputs, strict=True)
        if not _only_collects(parameter, output)
    }
    held_up: set[Kernel] = set()
    for kernel in reversed(kernels[:-1]):
        if kernel in held_up or not _is_light(kernel) or kernel.outputs & read_again:
            held_up.update([kernel, *needs[kernel]])
    late: set[Kernel] = set()
    for kernel in kernels[:-1]:
        if kernel not in held_up and (kernel.root.opcode in _STORES or not late.isdisjoint(needs[kernel])):
            late.add(kernel)
    return late


def _only_collects(parameter: Value, output: Value) -> bool:
    """Whether a part of the state is only added to, or written in."""
    return output.source.opcode in ("add", "dynamic-update-slice") and parameter.users == [output.source]
