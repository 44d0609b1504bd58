"""Turning a module's kernels, collectives, loops and branches into operations."""

from collections.abc import Hashable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from podsim.arrays import Bools
from podsim.program import Program, Repeat, Work, walk
from podsim.workloads.hlo.analyse.devices import ModuleDevices
from podsim.workloads.hlo.analyse.fusion import Kernel, fuse
from podsim.workloads.hlo.analyse.integers import Integers
from podsim.workloads.hlo.analyse.ragged import RaggedSizes
from podsim.workloads.hlo.analyse.rewrites import rewrite
from podsim.workloads.hlo.analyse.supplied import SuppliedFigures
from podsim.workloads.hlo.analyse.values import COLLECTIVES, Flat, Value
from podsim.workloads.hlo.cost.fused import Copies
from podsim.workloads.hlo.lower.exchanges import Exchanges
from podsim.workloads.hlo.lower.local import LocalWork
from podsim.workloads.hlo.lower.overlap import FETCHES, TaskGraph, pipelined, stages
from podsim.workloads.hlo.parse.groups import spelling
from podsim.workloads.hlo.parse.syntax import MALFORMED, Instruction, Module, display_name

MOST_UNROLLED = 500_000
"""The most values, over all rounds, of a loop whose counter steers its branches."""


class Decision(NamedTuple):
    """A loop's count or a conditional's branch, which is None if it could not be worked out."""

    table: str
    instruction: Instruction
    outcome: Hashable


class ModuleLowering:
    """Its methods take the `integers` of the current round, and the devices `active` in a branch."""

    def __init__(
        self,
        module: Module,
        devices: ModuleDevices,
        figures: SuppliedFigures,
        ragged: RaggedSizes,
        collective_matmul: bool,
    ) -> None:
        self.module, self.devices, self.figures = module, devices, figures
        self.collective_matmul = collective_matmul
        self.exchanges, self.local = Exchanges(devices, ragged), LocalWork(module, devices, figures, ragged)
        self.kernels: dict[Flat, list[Kernel]] = {}
        self.ahead: dict[Flat, int] = {}
        """For a loop's body, the bytes that it fetches a round ahead."""
        self.decisions: list[Decision] = []

    def entry(self, entry: Flat) -> Program:
        for flat in entry.with_inner():
            self.exchanges.scattered |= rewrite(flat, self.module, self.devices)
            self.kernels[flat] = fuse(flat.values, final=self.module.scheduled)
            for kernel in self.kernels[flat]:
                self.local.recognise(kernel.root)
        program = self._program(self.kernels[entry], Integers(self.devices), self.devices.all)
        for table, instruction, outcome in self.decisions:
            if outcome is None:
                self.figures.require(table, instruction)
        return program

    def _program(self, kernels: list[Kernel], integers: Integers, active: Bools) -> Program:
        tasks, copies = TaskGraph(self.module.for_tpu, self.collective_matmul), Copies()
        for kernel in kernels:
            root = kernel.root
            try:
                if root.opcode in COLLECTIVES:
                    transfers = self.exchanges.transfers(root, display_name(root.instruction), active)
                    tasks.add(kernel, transfers, _queue(root, transfers))
                elif root.opcode == "while":
                    tasks.add(kernel, self._loop(root, integers, active))
                elif root.opcode == "conditional":
                    tasks.add(kernel, self._branches(root, integers, active))
                else:
                    tasks.add(kernel, self.local.of(kernel, copies, active))
            except MALFORMED as cause:
                raise root.instruction.blame(cause) from None
        return tasks.program()

    def _branches(self, conditional: Value, integers: Integers, active: Bools) -> Program:
        """Each device takes its own branch. Where a chip's two differ, the chip takes the longer."""
        taken, bodies = integers.branch(conditional), [call.flat for call in conditional.calls]
        outcome = None if taken is None else taken.tobytes()
        self.decisions.append(Decision("branches", conditional.instruction, outcome))
        if taken is None:
            return ()

        def program(branch: int, devices: Bools) -> Program:
            return self._program(self.kernels[bodies[branch]], integers, devices) if devices.any() else ()

        programs = [program(branch, active & (taken == branch)) for branch in range(len(bodies))]
        if self.devices.per_chip > 1:
            chips, left = self.devices.chips[0], active
            for branch in np.argsort([-_busy_seconds(each) for each in programs]).tolist():
                takers = left & np.isin(chips, chips[active & (taken == branch)])
                programs[branch], left = program(branch, takers), left & ~takers
        return sum(programs, ())

    def _loop(self, loop: Value, integers: Integers, active: Bools) -> Program:
        instruction, (condition, body) = loop.instruction, (call.flat for call in loop.calls)
        times = self.figures.find("trip_counts", instruction, integers.trip_count(loop))
        self.decisions.append(Decision("trip_counts", instruction, times))
        test, first = self._program(self.kernels[condition], integers, active), len(self.decisions)
        if times and times > 1 and not self.module.scheduled:
            rounds = self._pipelined(body, times, test, integers, active)
        else:
            work = test + self._program(self.kernels[body], integers, active)
            rounds = (Repeat(times, work),) if times and work else ()
        most_rounds = min(integers.most_rounds, MOST_UNROLLED // len(body.values))
        # A branch that the loop as a whole leaves open may follow from its counter.
        if times and times <= most_rounds and self._is_undecided(first):
            del self.decisions[first:]
            rounds = self._unrolled(loop, times, test, integers, active)
        return rounds + test

    def _pipelined(self, body: Flat, times: int, test: Program, integers: Integers, active: Bools) -> Program:
        parts, context = stages(body, self.kernels[body]), self.devices.context
        self.ahead[body] = sum(each.root.array.stored for each in parts.early if each.root.opcode in FETCHES)
        early, main, late = (self._program(part, integers, active) for part in parts)
        sharded = sum(self.exchanges.sharded_bytes(kernel.root) for kernel in parts.early + parts.late)
        # The chips end a round together, or shared links would scatter them and no two rounds would repeat.
        has_every_chip = active.all() and context.has_all_chips and not context.match_equal
        end = (context.barrier(),) if has_every_chip else ()
        return pipelined(times, early, test + self.local.copying(sharded, active) + main, late, end)

    def _unrolled(self, loop: Value, times: int, test: Program, integers: Integers, active: Bools) -> Program:
        """The rounds one by one, each with its own integers. Those that choose alike are the same."""
        body = loop.calls[1].flat
        known: dict[Hashable, Program] = {}
        rounds: list[Hashable] = []
        for now in integers.rounds(loop, times):
            first = len(self.decisions)
            work = test + self._program(self.kernels[body], now, active)
            if self._is_undecided(first):
                return ()
            rounds.append(tuple(self.decisions[first:]))
            known.setdefault(rounds[-1], work)
        return tuple(Repeat(len(list(run)), known[key]) for key, run in groupby(rounds) if known[key])

    def _is_undecided(self, first: int) -> bool:
        """Whether any count or branch since `decisions[first]` could not be worked out."""
        return any(each.outcome is None for each in self.decisions[first:])


def _queue(value: Value, transfers: Program) -> Hashable:
    """Collectives of one kind among the same chips take their turns."""
    return tuple((op.kind, getattr(op, "groups", spelling(value.instruction))) for op, *_ in walk(transfers))


def _busy_seconds(program: Program) -> float:
    return sum(runs * float(np.max(op.seconds)) for op, runs, _ in walk(program) if isinstance(op, Work))
