"""Running a loop until it is known to repeat, and then leaving out the copies."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from podsim.arrays import NONE
from podsim.clock import NEVER, TICKS, check_span
from podsim.program import Barrier, Program, Repeat, Section, Work, walk
from podsim.simulation.binding import Binding
from podsim.simulation.events import Clock
from podsim.simulation.log import Log, Scope
from podsim.simulation.loops.parts import Parts, find_parts, is_on_host
from podsim.simulation.loops.rounds import Cycles, LoopRounds
from podsim.simulation.loops.sleeping import PartedLoop
from podsim.simulation.loops.unfolding import Cut, Sleep


class Loops:
    """The loops of one run. `folds` lists inner loops before those that hold them."""

    def __init__(self, env: Clock, log: Log, plan: Callable[[], Binding]) -> None:
        self.env, self.log, self.symmetry = env, log, log.symmetry
        self.plan, self.faults = plan, log.binding.faults
        self.folds: list[Cut | Sleep] = []
        self.runs: dict[Repeat, list[Loop | SoloLoop]] = {}
        self.entered: dict[tuple[Repeat, int], int] = defaultdict(int)
        self.parts: dict[tuple[Repeat, Binding], Parts | None] = {}
        self.yet_to_sleep = 0
        """How many chips are on their way to a sleep. Their times are out by it, so nothing else may fold."""

    def enter(self, repeat: Repeat, rank: int, scope: Scope, is_alone: bool) -> Loop | SoloLoop | None:
        """The run of `repeat` that this chip now joins, or None if it is too short to fold.

        `is_alone` says that the program can have nothing beside it.
        """
        if repeat.times < 2:
            return None
        runs, run = self.runs.setdefault(repeat, []), self.entered[repeat, rank]
        if run == len(runs):
            is_steady = not self.faults or self.faults.last_on_units <= self.now
            is_solo = is_alone and is_steady and _only_computes(repeat.body)
            runs.append((SoloLoop if is_solo else Loop)(self, repeat, scope))
        self.entered[repeat, rank] = run + 1
        return runs[run]

    def parts_of(self, repeat: Repeat) -> Parts | None:
        if (key := (repeat, self.plan())) not in self.parts:
            self.parts[key] = find_parts(*key)
        return self.parts[key]

    @property
    def now(self) -> int:
        """With the copies put back."""
        return self.env.now + self.env.skipped

    def events(self) -> tuple[int, int]:
        """The times of the timed faults' latest event, and of their next."""
        return self.faults.around(self.now) if self.faults else (0, NEVER)


class SoloLoop:
    """One run of a loop in which chips only compute. Each chip's first round proves its period."""

    def __init__(self, loops: Loops, repeat: Repeat, scope: Scope) -> None:
        self.loops, self.copies = loops, repeat.times - 1
        self.scope = scope._replace(rounds=(*scope.rounds, []))
        self.unfinished = len(loops.symmetry.representatives_in(repeat.chips))
        self.periods = np.full(len(loops.symmetry.chips), NONE)

    def rest_after(self, rank: int, period: int) -> int:
        """Note how long a chip's first round took, and return how long all its others take."""
        check_span(period * self.copies / TICKS)
        self.periods[self.loops.symmetry.chip_classes[rank]] = period
        self.unfinished -= 1
        if not self.unfinished:
            self.loops.folds.append(
                Sleep([self.scope.rounds[-1]], range(1), range(0), self.copies, self.periods)
            )
        return period * self.copies


def _only_computes(program: Program) -> bool:
    """Whether it is work in turn, on units that a chip has to itself."""
    return all(
        node.unit != "host"
        if isinstance(node, Work)
        else isinstance(node, Repeat | Section) and _only_computes(node.body)
        for node in program
    )


def _ends_together(program: Program, chips: int) -> bool:
    """Whether it ends with a barrier of all the pod's `chips`."""
    match program[-1:]:
        case [Barrier(ranks)]:
            return ranks is None or len(ranks) == chips
        case [Repeat(times=times, body=body)] if times:
            return _ends_together(body, chips)
    return False


class Loop:
    """One run of a loop by all its chips. `times` drops when it folds."""

    def __init__(self, loops: Loops, repeat: Repeat, scope: Scope) -> None:
        self.loops, self.body, self.times, self.scope = loops, repeat.body, repeat.times, scope
        ranks = np.sort(loops.symmetry.representatives_in(repeat.chips))
        self.rounds, self.cycles = LoopRounds(ranks.tolist()), Cycles(np.zeros_like(ranks))
        self.parted = PartedLoop(loops.log, loops.parts_of, repeat, self.rounds)
        self.fold: Cut | Sleep | None = None
        self.lockstep_start: int | None = None
        """When the first round began on the clock, while that runs, if all the others must be like it."""

    def end_round(self, rank: int, done: int, is_alone: bool) -> int:
        """Note that a chip has done `done` rounds. Returns the ticks for which it must then sleep."""
        env = self.loops.env
        if self.lockstep_start is not None:
            self._copy_first_round(self.lockstep_start)
        if self.rounds.note(rank, done, env, is_alone):
            self._all_have_done(done)
        if isinstance(fold := self.fold, Sleep) and done == fold.moved.stop:
            self.loops.yet_to_sleep -= 1
            return fold.copies * int(fold.periods[self.loops.symmetry.chip_classes[rank]])
        return 0

    def scope_of(self, done: int) -> Scope | None:
        """That of a chip's next round, if it has one."""
        if done == self.times:
            return None
        if done == len(self.rounds.spans):
            self.rounds.spans.append([])
        return self.scope._replace(rounds=(*self.scope.rounds, self.rounds.spans[done]))

    def _all_have_done(self, done: int) -> None:
        loops, env = self.loops, self.loops.env
        if isinstance(self.fold, Cut) and done == self.fold.pattern.stop:
            self.fold.stop = env.now
            loops.folds.append(self.fold)
        if loops.faults:
            self._heed_faults(done)
        if self.fold or loops.yet_to_sleep:
            return
        if not done and self._is_lockstep():
            self.lockstep_start = env.now
        room = loops.events()[1] - loops.now - 1
        self._take(self._cut(done, room) or self.parted.sleep(done, self.times, env, room))

    def _is_lockstep(self) -> bool:
        """Whether all the chips begin every round at once, with nothing else under way."""
        loops, rounds = self.loops, self.rounds
        return (
            len(rounds.ranks) == len(loops.symmetry.chips)
            and not (loops.faults or rounds.first_alone or np.ptp(rounds.ends[0]))
            and _ends_together(self.body, loops.symmetry.topology.chips)
            # Chips take their turns on a host in the order of their waking, which the first round may change.
            and not any(is_on_host(op) for op, *_ in walk(self.body))
        )

    def _copy_first_round(self, start: int) -> None:
        """One chip has ended it, so all have. None has begun the next."""
        self.lockstep_start = None
        if period := self.loops.now - int(self.rounds.ends[0][0]):
            self._take(self._cut_of(range(1), self.times - 1, period, start))

    def _take(self, fold: Cut | Sleep | None) -> None:
        loops, env, self.fold = self.loops, self.loops.env, fold
        if isinstance(fold, Cut):
            env.skipped += fold.copies * fold.period
            env.report(env.now)
        elif fold:
            check_span(fold.copies * int(fold.periods.max()) / TICKS)
            loops.folds.append(fold)
            loops.yet_to_sleep = len(self.rounds.ranks)
        if fold:
            self.times -= fold.copies * len(fold.pattern)

    def _heed_faults(self, done: int) -> None:
        """Count only the rounds since the latest event, and be ready to fold again once a fold is over."""
        rounds, fold, (latest, _) = self.rounds, self.fold, self.loops.events()
        if fold and done > (fold.pattern if isinstance(fold, Cut) else fold.moved).stop:
            self.fold, rounds.first_steady = None, max(rounds.first_steady, len(rounds.spans))
        if rounds.ends[max(0, done - 1)].min() < latest:
            rounds.first_steady = max(rounds.first_steady, done + int(rounds.ends[done].min() < latest))
            self.parted.forget_parts()

    def _cut(self, done: int, room: int) -> Cut | None:
        """Make the slowest chip's next rounds the pattern. No chip may leave the loop while they last.

        They and their copies must fit into `room` ticks.
        """
        env, rounds = self.loops.env, self.rounds
        if len(rounds.ranks) < len(self.loops.symmetry.chips):
            return None
        if not (found := self.cycles.find(rounds, max(rounds.first_alone, rounds.first_steady), env)):
            return None
        cycle, periods = found
        lead = max(len(rounds.spans), done + 1) if np.ptp(rounds.ends[done]) else done
        if (copies := min((self.times - lead - cycle) // cycle, room // int(periods[0]) - 1)) < 1:
            return None
        return self._cut_of(range(done, done + cycle), copies, int(periods[0]), env.now)

    def _cut_of(self, pattern: range, copies: int, period: int, start: int) -> Cut:
        sections = tuple(entry.index for entry in self.scope.sections)
        return Cut(self.rounds.spans, pattern, copies, period, self.loops.log.count, sections, start)
