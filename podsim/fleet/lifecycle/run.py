"""One run of a fleet, in SimPy."""

from collections import Counter
from collections.abc import Generator

import numpy as np
import simpy

from podsim.fleet.lifecycle.blocks import FREE, BlockPool
from podsim.fleet.lifecycle.fleet import Fleet
from podsim.fleet.lifecycle.interruptions import Event
from podsim.fleet.lifecycle.slices import Slice
from podsim.fleet.lifecycle.states import HARDWARE, UNANNOUNCED, Change, SlicePhase, Trigger

Process = Generator[simpy.Event, None, None]


class _Job:
    """The phase of a job, which follows those of its slices."""

    def __init__(self, slices: int) -> None:
        self.slices_in = {SlicePhase.SCALED_DOWN: slices}
        self.phase = SlicePhase.SCALED_DOWN
        self.since = 0.0

    def move(self, old: SlicePhase, new: SlicePhase) -> SlicePhase:
        """Move one slice to another phase, and return the phase that the job is then due."""
        self.slices_in[old] -= 1
        self.slices_in[new] = self.slices_in.get(new, 0) + 1
        if not self.slices_in[old]:
            del self.slices_in[old]
        return max(self.slices_in)


class FleetRun:
    """The `number`th history of `fleet`. The changes of its first `watched` slices are kept."""

    def __init__(self, fleet: Fleet, number: int, watched: int = 0) -> None:
        self.changes: list[Change] = []
        self.seconds = dict.fromkeys(SlicePhase, 0.0)
        """Time in each phase, summed over jobs."""
        self.lengths: list[float] = []
        self.announced: list[bool] = []
        self.interruptions: Counter[Trigger] = Counter()
        """What stopped a job that was up."""
        self.effective: set[int] = set()
        """The indices of the listed events that had an effect."""

        self._fleet = fleet
        self._watched = watched
        self._env = simpy.Environment()
        self._pod = BlockPool(self._env, fleet.layout)
        self._jobs = [_Job(fleet.slices // fleet.jobs) for _ in range(fleet.jobs)]
        self._phases = [SlicePhase.SCALED_DOWN] * fleet.slices
        self._slices = [
            Slice(n, fleet.hosts, fleet.platform, self._pod, self._note) for n in range(fleet.slices)
        ]
        self._simulate(number)

    def _simulate(self, number: int) -> None:
        fleet, env = self._fleet, self._env
        for cause, source in fleet.interruptions.listed().items():
            # A stream for each cause, so that scenarios which differ in one meet the same others.
            rng = np.random.default_rng([fleet.seed, number, list(Trigger).index(cause)])
            process = self._break_parts if cause in HARDWARE else self._interrupt_slices
            env.process(process(cause, source.every, source.repair or 0.0, rng))
        env.process(self._script())
        env.run(until=fleet.duration)
        for job in self._jobs:
            self._end_phase(job, None)

    def _break_parts(self, cause: Trigger, every: float, repair: float, rng: np.random.Generator) -> Process:
        """Break hosts or cables all over the pod, whether a slice is on them or not."""
        env, pod, parts = self._env, self._pod, self._fleet.parts(cause)
        per_block = parts // pod.size
        downtime = 0.0 if pod.layout.spares else repair
        mended_at: dict[int, float] = {}
        # The pod was in service before the job came, so it starts with its usual share under repair.
        for part in rng.choice(
            parts, rng.binomial(parts, downtime / (every + downtime)), replace=False
        ).tolist():
            mended_at[part] = rng.random() * repair
            pod.fail(part // per_block, mended_at[part])
        while True:
            yield env.timeout(rng.exponential(every / parts))
            part = int(rng.random() * parts)
            if mended_at.get(part, 0.0) <= env.now:
                mended_at[part] = env.now + downtime
                self._break(cause, *divmod(part, per_block), repair)

    def _break(self, cause: Trigger, block: int, host: int, repair: float) -> bool:
        self._pod.fail(block, repair)
        if (owner := self._pod.owners[block]) == FREE:
            return False
        slice: Slice = self._slices[owner]
        assert slice.blocks is not None
        vm = int(slice.blocks.searchsorted(block)) * slice.hosts // len(slice.blocks) + host
        return slice.strike(cause, vm % slice.hosts, repair)

    def _interrupt_slices(
        self, cause: Trigger, every: float, repair: float, rng: np.random.Generator
    ) -> Process:
        hosts = self._fleet.hosts
        while True:
            yield self._env.timeout(rng.exponential(every / len(self._slices)))
            index, vm = divmod(int(rng.random() * len(self._slices) * hosts), hosts)
            self._slices[index].strike(cause, vm, repair)

    def _script(self) -> Process:
        """Create the slices, and then bring about the listed events."""
        fleet = self._fleet
        size = fleet.platform.target_size
        for slice in self._slices:
            slice.resize(size is None or self._is_wanted(slice, size), None)
        for index, event in sorted(enumerate(fleet.events), key=lambda item: item[1].at):
            yield self._env.timeout(max(event.at - self._env.now, 0))
            # A slice that comes up at this very instant does so first.
            yield self._env.timeout(0)
            whole_group = event.slice is None and event.event in (Trigger.RESIZE, Trigger.RECREATE)
            for slice in self._slices if whole_group else [self._slices[event.slice or 0]]:
                if self._apply(event, slice):
                    self.effective.add(index)

    def _is_wanted(self, slice: Slice, size: int) -> bool:
        return size > (slice.index if slice.hosts == 1 else 0)

    def _apply(self, event: Event, slice: Slice) -> bool:
        vm, repair = event.vm or 0, event.repair or 0.0
        if event.size is not None:
            return slice.resize(self._is_wanted(slice, event.size))
        if event.event is Trigger.RECREATE:
            return slice.recreate()
        if event.event not in HARDWARE:
            return slice.strike(event.event, vm, repair)
        if slice.blocks is None:
            return False
        place, host = divmod(vm, slice.hosts // len(slice.blocks))
        return self._break(event.event, int(slice.blocks[place]), host, repair)

    def _note(self, slice: Slice) -> None:
        index = slice.index
        if index < self._watched:
            self.changes.append(Change(self._env.now, index, slice.state, slice.cause, slice.vm_counts()))
        if (old := self._phases[index]) is not slice.phase:
            self._phases[index] = slice.phase
            job = self._jobs[index % len(self._jobs)]
            if (phase := job.move(old, slice.phase)) is not job.phase:
                self._end_phase(job, slice.cause)
                job.phase = phase

    def _end_phase(self, job: _Job, cause: Trigger | None) -> None:
        length, job.since = self._env.now - job.since, self._env.now
        self.seconds[job.phase] += length
        if job.phase is SlicePhase.UP:
            self.lengths.append(length)
            self.announced.append(cause not in UNANNOUNCED)
            if cause:
                self.interruptions[cause] += 1
