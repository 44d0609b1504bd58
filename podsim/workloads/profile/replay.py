"""One measured run of a module as a program, for the slice that it was measured on or for another.

Each operation takes its measured time, times what podsim predicts for it here over what it predicts there.
"""

import math
from collections import defaultdict
from dataclasses import replace

from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import choose
from podsim.program import Graph, Node, Parallel, Program, Section, Transfer, Work
from podsim.program.nodes import Unit
from podsim.steps.context import Context
from podsim.workloads.profile.prediction import Predictor
from podsim.workloads.profile.timeline import Flight, ModuleRun, OpCall, Timelines

SCALE_STEP = 1.002  # Runs of a transfer whose times are this close share one scale, and so are routed once.
SHORTEST_GAP = 1e-6  # A shorter time between two operations counts as part of the second.


def replay(timelines: Timelines, module: str | None, context: Context, name: str) -> Section:
    run = _typical_run(timelines.runs[0], module)
    builder = _Replay(timelines, Predictor(context, timelines.predictor.cores), run.start)
    for call in run.calls:
        builder.add(call)
    body, measured = builder.finish(run.end), run.end - run.start
    return Section(
        name=name,
        kind="profile",
        note=f"{run.name}, measured on {timelines.predictor.context.topology}",
        detail={"measured_s": measured, "unpredicted_share": builder.kept / measured if measured else 0.0},
        body=body,
    )


def _typical_run(runs: list[ModuleRun], module: str | None) -> ModuleRun:
    """The median run of the module of that name, or else of the one that takes longest in all."""
    if not runs:
        raise InputError("no module of the profile holds an operation; profile a whole step")
    if module and all(run.module != module for run in runs):
        with at("module"):
            module = choose(module, dict.fromkeys(run.name for run in runs), "module")
    by_module = defaultdict(list)
    for run in runs:
        if module in (None, run.name, run.module):
            by_module[run.module].append(run)
    longest = max(by_module.values(), key=lambda own: sum(run.end - run.start for run in own))
    return sorted(longest, key=lambda run: run.end - run.start)[len(longest) // 2]


class _Replay:
    """The TensorCore's stretches of work are a chain of tasks. Each transfer is a task beside that chain."""

    def __init__(self, timelines: Timelines, here: Predictor, start: float) -> None:
        self.timelines, self.there, self.here = timelines, timelines.predictor, here
        if len(here.chips) != len(self.there.chips):
            raise InputError(
                f"the profile is of {len(self.there.chips):,} devices, and {here.context.topology} has "
                f"{len(here.chips):,}; a replay needs as many"
            )
        self.time, self.kept = start, 0.0
        """How far the measured run has been replayed, and its seconds that podsim cannot predict."""
        self.tasks: list[Program] = []
        self.after: list[tuple[int, ...]] = []
        self.stretch: list[Node] = []
        self.needs: tuple[int, ...] = ()
        """What the stretch that is being built waits for."""
        self.task_of: dict[Flight, int] = {}

    def add(self, call: OpCall) -> None:
        op, awaits = call.op, call.awaits
        if awaits or call.start - self.time >= SHORTEST_GAP:
            self._work("idle", "idle", call.start)
        if not awaits:
            there, here = (None if op.is_transfer else each.seconds(op) for each in (self.there, self.here))
            self._work(op.name, op.kind, call.end, here / there if here and there else None)
        if call.issues:
            self._issue(call.issues, "tensorcore" if awaits else "sparsecore")
        if awaits:
            self._end_stretch()
            self.needs += (self.task_of[awaits],)
            # What is left of a done, once its transfer is over, is the TensorCore's own.
            self.time = self.time if awaits.is_hidden else max(self.time, awaits.end)
            self._work(op.name, op.kind, call.end, scale=1.0)

    def finish(self, end: float) -> Program:
        self._work("idle", "idle", end)
        self._end_stretch()
        return (Graph(tuple(self.tasks), tuple(self.after)),) if len(self.tasks) > 1 else sum(self.tasks, ())

    def _work(self, name: str, kind: str, until: float, scale: float | None = None) -> None:
        if (seconds := until - self.time) > 0:
            self.stretch.append(Work(name=name, kind=kind, seconds=seconds * (scale or 1)))
            self.time, self.kept = until, self.kept + (0 if scale else seconds)

    def _issue(self, flight: Flight, unit: Unit) -> None:
        self._end_stretch()
        own, predicted = self.timelines.unseen_end(flight) - flight.start, self.there.seconds(flight.op)
        assert predicted
        scale = SCALE_STEP ** round(math.log(max(own / predicted, 1e-6), SCALE_STEP))
        program = tuple(_scaled(node, scale) for node in self.here.program(flight.op))
        if (late := flight.start - flight.ready) > 0:
            program = (Work(name="waiting for other devices", kind="wait", unit=unit, seconds=late), *program)
        ahead = (self.task_of[flight.after],) if flight.after else ()
        self.task_of[flight] = self._task(program, self.needs + ahead)

    def _end_stretch(self) -> None:
        if self.stretch:
            self.needs, self.stretch = (self._task(tuple(self.stretch), self.needs),), []

    def _task(self, program: Program, needs: tuple[int, ...]) -> int:
        self.tasks.append(program)
        self.after.append(tuple(sorted(set(needs))))
        return len(self.tasks) - 1


def _scaled(node: Node, scale: float) -> Node:
    if isinstance(node, Parallel):
        return Parallel(tuple(tuple(_scaled(each, scale) for each in branch) for branch in node.branches))
    if isinstance(node, Work):
        return replace(node, seconds=node.seconds * scale)
    assert isinstance(node, Transfer)
    return replace(node, time_scale=scale)
