"""One measured run of a module as a program, for the slice that it was measured on or for another.

Each operation takes its measured time, times what podsim predicts for it here over what it predicts there.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from podsim.clock import TICKS
from podsim.inputs.errors import InputError, at
from podsim.inputs.schema import choose
from podsim.program import Graph, Node, Parallel, Program, Section, Transfer, Work
from podsim.program.nodes import Unit
from podsim.steps.context import Context
from podsim.workloads.profile.operations import HOST_KINDS
from podsim.workloads.profile.prediction import Predictor
from podsim.workloads.profile.timeline import ROUNDING, Flight, ModuleRun, OpCall, Timelines

SCALE_STEP = 1.002  # Runs of a transfer whose times are this close share one scale, and so are routed once.
CLOSE_ENOUGH, MOST_TRIALS = 0.005, 20  # Most runs need one trial or two, and heavy sharing a dozen.
SHORTEST_GAP = 1e-6  # A shorter time between two operations counts as part of the second.


def replay(timelines: Timelines, module: str | None, context: Context, name: str) -> Section:
    run = _typical_run(timelines.runs[0], module)
    there, here = timelines.predictor, Predictor(context, timelines.predictor.cores)
    if len(here.chips) != len(there.chips):
        raise InputError(
            f"the profile is of {len(there.chips):,} devices, and {context.topology} has "
            f"{len(here.chips):,}; a replay needs as many"
        )
    scales = _scales(timelines, run)

    def transfer(flight: Flight) -> Program:
        return tuple(_scaled(node, scales[flight]) for node in here.program(flight.op))

    builder, measured = _Replay(there, here, transfer), run.end - run.start
    body = builder.program(run)
    return Section(
        name=name,
        kind="profile",
        chips=context.chips,
        note=f"{run.name}, measured on {timelines.predictor.context.topology}",
        detail={"measured_s": measured, "unpredicted_share": builder.kept / measured if measured else 0.0},
        body=body,
    )


def _scales(timelines: Timelines, run: ModuleRun) -> dict[Flight, float]:
    """How many times podsim's time each transfer takes.

    Transfers that shared links were measured with that sharing, which a replay adds again. So the run is
    tried on the measured slice, and their scales are corrected until each takes its measured time there.
    """
    there, flights = timelines.predictor, [call.issues for call in run.calls if call.issues]
    own = np.array([timelines.unseen_end(each) - each.start for each in flights])
    scales = own / np.array([there.seconds(each.op) for each in flights], float)
    number_of = {flight: number for number, flight in enumerate(flights)}

    def transfer(flight: Flight) -> Program:
        number = number_of[flight]
        return tuple(_scaled(node, scales[number], flight=number) for node in there.program(flight.op))

    spans = sorted(
        (each.start, timelines.unseen_end(each)) for each in flights if each.op.kind not in HOST_KINDS
    )
    for _ in range(MOST_TRIALS if any(start < end for (_, end), (start, _) in pairwise(spans)) else 0):
        history, took = there.simulate(_Replay(there, there, transfer).program(run)), np.zeros(len(flights))
        if abs(history.time / TICKS / (run.end - run.start) - 1) < CLOSE_ENOUGH:
            break
        for span in history.spans:
            if (number := history.records[span.record].detail.get("flight")) is not None:
                took[number] = max(took[number], (span.ends.max() - span.starts.max()) / TICKS)
        scales *= np.divide(own, took, out=np.ones_like(own), where=took > 0)
    return dict(zip(flights, scales.tolist(), strict=True))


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

    def __init__(self, there: Predictor, here: Predictor, transfer: Callable[[Flight], Program]) -> None:
        self.there, self.here, self.transfer = there, here, transfer
        self.work = partial(Work, chips=here.context.chips)
        self.time = self.kept = 0.0
        """How far the measured run has been replayed, and its seconds that podsim cannot predict."""
        self.tasks: list[Program] = []
        self.after: list[tuple[int, ...]] = []
        self.stretch: list[Node] = []
        self.needs: tuple[int, ...] = ()
        """What the stretch that is being built waits for."""
        self.task_of: dict[Flight, int] = {}

    def program(self, run: ModuleRun) -> Program:
        self.time = run.start
        for call in run.calls:
            self._add(call)
        self._idle(run.end, least=ROUNDING)
        self._end_stretch()
        return (Graph(tuple(self.tasks), tuple(self.after)),) if len(self.tasks) > 1 else sum(self.tasks, ())

    def _add(self, call: OpCall) -> None:
        op, awaits = call.op, call.awaits
        self._idle(call.start, least=ROUNDING if awaits else SHORTEST_GAP)
        if not awaits:
            there, here = (None if op.is_transfer else each.seconds(op) for each in (self.there, self.here))
            scale = here / there if here and there else None
            # On another chip its time rests on the model of kernels, which the line on trust must count.
            cost = self.here.cost(op) if scale and scale != 1 else None
            self._work(op.name, op.kind, call.end, scale, **({"hbm_bytes": cost.hbm_bytes} if cost else {}))
        if call.issues:
            self._issue(call.issues, "tensorcore" if awaits else "sparsecore")
        if awaits:
            self._end_stretch()
            self.needs += (self.task_of[awaits],)
            # What is left of a done, once its transfer is over, is the TensorCore's own.
            self.time = self.time if awaits.is_hidden else max(self.time, awaits.end)
            self._work(op.name, op.kind, call.end, scale=1.0)

    def _idle(self, until: float, least: float) -> None:
        if until - self.time >= least:
            self._work("idle", "idle", until)

    def _work(self, name: str, kind: str, until: float, scale: float | None = None, **detail: float) -> None:
        if (seconds := until - self.time) > 0:
            self.stretch.append(
                self.work(name=name, kind=kind, seconds=seconds * (scale or 1), detail=detail)
            )
            self.time, self.kept = until, self.kept + (0 if scale else seconds)

    def _issue(self, flight: Flight, unit: Unit) -> None:
        self._end_stretch()
        program = self.transfer(flight)
        if (late := flight.start - flight.ready) > 0:
            program = (
                self.work(name="waiting for other devices", kind="wait", unit=unit, seconds=late),
                *program,
            )
        ahead = (self.task_of[flight.after],) if flight.after else ()
        self.task_of[flight] = self._task(program, self.needs + ahead)

    def _end_stretch(self) -> None:
        if self.stretch:
            self.needs, self.stretch = (self._task(tuple(self.stretch), self.needs),), []

    def _task(self, program: Program, needs: tuple[int, ...]) -> int:
        self.tasks.append(program)
        self.after.append(tuple(sorted(set(needs))))
        return len(self.tasks) - 1


def _scaled(node: Node, scale: float, **detail: int) -> Node:
    if isinstance(node, Parallel):
        return Parallel(tuple(tuple(_scaled(each, scale, **detail) for each in own) for own in node.branches))
    if isinstance(node, Work):
        return replace(node, seconds=node.seconds * scale, detail={**node.detail, **detail})
    assert isinstance(node, Transfer)
    rounded = SCALE_STEP ** round(math.log(max(scale, 1e-6), SCALE_STEP))
    return replace(node, time_scale=rounded, detail={**node.detail, **detail})
