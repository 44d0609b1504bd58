"""Running programs on a pod, from start to history."""

import gc
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from podsim.arrays import Floats
from podsim.clock import TICKS, check_span
from podsim.collectives.patterns.lookup import Patterns
from podsim.cost.bounds import Bounds
from podsim.fabric import LinkModel
from podsim.inputs.errors import InputError
from podsim.network.faults.states import FaultTimes
from podsim.network.ranks import show_ranks
from podsim.program import Exchange, Program, Transfer, Visit, Work, walk
from podsim.simulation.binding import Binding
from podsim.simulation.chips import Forks, RunningChip
from podsim.simulation.events import Process
from podsim.simulation.expense import Expense
from podsim.simulation.finishing import history_of
from podsim.simulation.history import History
from podsim.simulation.jitter import Draws, Jitter
from podsim.simulation.log import Scope
from podsim.simulation.pod import Pod
from podsim.support import progress

MAX_ROWS = 2_000_000
MANY_PAIRS = 500_000  # Routing this many is slow enough to show progress.
PAIRS_A_RUN = 10_000_000  # Routing this many takes about as long as simulating one such all-to-all.
_thresholds: list[tuple[int, int, int]] = []  # Those that the runs under way found, the earliest first.
_thresholds_lock = threading.Lock()

Script = Program | Callable[[RunningChip], Process]
"""What one chip runs: a program, or a generator that starts programs on it."""


class Scripts(NamedTuple):
    """What every chip runs, but for those that have their `own`."""

    common: Script
    own: dict[int, Script]

    @property
    def distinct(self) -> list[Script]:
        return list({id(script): script for script in (self.common, *self.own.values())}.values())

    @property
    def shared(self) -> Program | None:
        """The one program that every chip runs, if there is one. Only such a run can take shortcuts."""
        return self.common if isinstance(self.common, tuple) and not self.own else None


def simulate(
    patterns: Patterns,
    scripts: Scripts,
    model: LinkModel,
    on_progress: Callable[[float], None] | None = None,
    shortcuts: bool = True,
    jitter: Jitter | None = None,
    timed_faults: bool = False,
) -> History:
    """Run `scripts` on the network of `patterns`. `on_progress` is told the share done, if that is known.

    With `shortcuts`, what must repeat exactly is simulated once. With `jitter`, nothing repeats.
    The network's `timed_faults` are left out unless they are asked for, as a trial run has no time of day.
    """
    distinct = scripts.distinct
    programs = [script for script in distinct if isinstance(script, tuple)]
    visits = [visit for program in programs for visit in walk(program)]
    _check_size(visits)
    is_known = len(programs) == len(distinct)  # A generator's steps are known only as it runs.
    can_fold, shortcuts = model.allows_shortcuts and scripts.shared is not None, shortcuts and not jitter
    binding = Binding(patterns, model, visits if is_known else None, can_fold, shortcuts)
    if timed_faults and patterns.topology.timed_faults:
        faults = FaultTimes(patterns.topology)
        if history := _run_before(faults.first, binding, scripts, shortcuts, jitter):
            return history
        binding.take(faults)
    draws = jitter and Draws(jitter, visits, patterns.topology.chips)
    return _route_and_run(binding, scripts, programs, visits, can_fold and shortcuts, draws, on_progress)


def _run_before(
    first_fault: int, binding: Binding, scripts: Scripts, shortcuts: bool, jitter: Jitter | None
) -> History | None:
    """The run on a healthy pod, if it ends before any fault starts. That is worth a try if the pod folds."""
    if binding.folding.copies == 1:
        return None
    run = partial(simulate, binding.patterns, scripts, binding.model)
    history = run()  # The quickest way to find out.
    if history.time <= first_fault and not shortcuts:
        history = run(shortcuts=False, jitter=jitter)
    return history if history.time <= first_fault else None


def _route_and_run(
    binding: Binding,
    scripts: Scripts,
    programs: list[Program],
    visits: list[Visit],
    copies_rounds: bool,
    draws: Draws | None,
    on_progress: Callable[[float], None] | None,
) -> History:
    with progress.told_to(on_progress):
        prepared = _prepare(binding, visits)
    expense = Expense(binding, visits, all_rounds=not copies_rounds, has_jitter=bool(draws))
    shared = scripts.shared
    bounds = Bounds(binding.symmetry, binding.demand)
    chain = bounds.longest_chain(shared) if shared else 0
    check_span(max(chain / TICKS, _most_work(visits, binding) if shared else 0))

    def report(time: int) -> None:
        expense.watch(time / chain if chain else None, pod.log.times_kept, pod.links.members_closed)
        if on_progress and chain:
            on_progress(min(prepared + (1 - prepared) * time / chain, 0.99))

    with rare_collections(), closing(Pod(binding, programs, draws, report)) as pod:
        # A block's times are fixed as it begins, so a timed fault rules blocks out.
        if shared and binding.model.runs_tasks and not binding.faults:
            pod.use_blocks(shared, copies_rounds)
        _run(pod, scripts, forks=() if copies_rounds else None)
        return history_of(pod, shared, bounds, chain, draws)


def _prepare(binding: Binding, visits: list[Visit]) -> float:
    """Route the large all-to-alls, which is as slow as simulating them. Returns its share of the work."""
    copies = binding.symmetry.copies
    pairs = {
        op: op.groups.members.size * op.groups.size // copies for op, *_ in visits if isinstance(op, Exchange)
    }
    large = {op.key: op for op, count in pairs.items() if count > MANY_PAIRS}.values()
    ends = np.cumsum([0, *(pairs[op] for op in large)])
    ends = ends / (ends[-1] + PAIRS_A_RUN * max(1, len(pairs)))
    for op, (start, stop) in zip(large, pairwise(ends.tolist()), strict=True):
        with progress.part(start, stop):
            binding.of(op)
    return float(ends[-1])


def _run(pod: Pod, scripts: Scripts, forks: Forks) -> None:
    ends: dict[int, int] = {}
    for rank in pod.symmetry.chips.tolist():
        pod.env.process(_live(RunningChip(pod, rank), scripts.own.get(rank, scripts.common), forks, ends))
    try:
        pod.env.run()
    except Exception as copy:
        # SimPy raises a copy, which has lost the error's place and its traceback.
        if type(copy.__cause__) is type(copy):
            raise copy.__cause__ from None
        if isinstance(copy, RuntimeError) and "Invalid yield value" in str(copy):
            remedy = "call a step, as in `yield chip.compute(time=...)`, and join several with &"
            raise InputError(f"a chip yielded something that is no event; {remedy}", "program") from None
        raise
    if len(ends) < len(pod.symmetry.chips) or pod.links.running:
        if why := pod.links.cut_off():
            raise InputError(why, "topology", "faults")
        raise InputError(_stuck(pod, ends))


def _live(chip: RunningChip, script: Script, forks: Forks, ends: dict[int, int]) -> Process:
    yield from chip.run(script, Scope(), forks) if isinstance(script, tuple) else script(chip)
    ends[chip.rank] = chip.pod.env.now
    # Waiting for ever is cheaper than the event that SimPy schedules when a process ends.
    yield chip.pod.never


@contextmanager
def rare_collections() -> Iterator[None]:
    """Thousands of live processes make Python's collector scan the same objects again and again."""
    with _thresholds_lock:
        _thresholds.append(gc.get_threshold())
        gc.set_threshold(200_000)
    try:
        yield
    finally:
        # Threads end in any order, and the last to end must restore what the first found.
        with _thresholds_lock:
            gc.set_threshold(*_thresholds.pop())


def _check_size(visits: list[Visit]) -> None:
    rows = sum(visit.runs for visit in visits)
    if rows > MAX_ROWS:
        raise InputError(
            f"the program runs {rows:,} operations, past the limit of {MAX_ROWS:,}; repeat it fewer times"
        )


def _most_work(visits: list[Visit], binding: Binding) -> float:
    """The seconds that the slowest chip computes for, which the longest chain leaves out of a loop."""
    by_unit: dict[str, Floats] = defaultdict(lambda: np.zeros(binding.topology.chips))
    for op, runs, _ in visits:
        if isinstance(op, Work) and runs > 1:
            ranks, ticks = slice(None) if op.chips is None else op.chips, binding.duration(op)
            by_unit[op.unit][ranks] += (ticks[ranks] if ticks.ndim else ticks) * (runs / TICKS)
    return max((float(seconds.max()) for seconds in by_unit.values()), default=0.0)


def _stuck(pod: Pod, ends: dict[int, int]) -> str:
    faults = []
    for running in list(pod.links.running.values())[:3]:
        op, waiting = running.entry.op, [running.routed.ranks[member] for member in running.signals]
        absent = [rank for rank in running.routed.ranks if rank not in running.entry.starts]
        fault = f"{show_ranks(absent)} never joined the {op.kind}"
        if op.name != op.kind:
            fault += f" {op.name!r}"
        if isinstance(op, Transfer):
            fault += f" of {op.size:,} bytes"
        faults.append(f"{fault}, so {show_ranks(waiting)} cannot finish it" if waiting else fault)
    if not faults:
        stuck = show_ranks([rank for rank in pod.symmetry.chips.tolist() if rank not in ends])
        return f"the run is stuck: {stuck} yielded an event that never happens; trigger it, or do not wait"
    remedy = "Every chip of an operation must start it, with the same arguments"
    if any(len(each.routed.ranks) == pod.symmetry.topology.chips > 2 for each in pod.links.running.values()):
        remedy += ". A collective is among the whole pod, unless it is given `chips` or `over`"
    return f"the run is stuck: {'; '.join(faults)}. {remedy}"
