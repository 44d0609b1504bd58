"""The critical path: the chain of work, transfers and waits that set a run's time.

It is traced back from the end. Times are whole ticks, so what an operation waited for ended at the very tick
at which it started: on its own chip or, past a barrier or on a shared host, on another.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from podsim.arrays import NONE, Ints
from podsim.clock import TICKS
from podsim.results.explain.limits import FAULT, LATE, WAIT, Bottleneck, Limits
from podsim.results.explain.rows import RowIndex, RowRun
from podsim.results.explain.senders import Senders
from podsim.simulation.history import LINKS, JobRun, Record

K = TypeVar("K", bound=Hashable)
COLUMNS = ("name", "chip", "start_s", "end_s", "limit", "link")
_NO_SPAN = -1
_SPAN, _SHIFT, _CAUSE, _CHIP, _START, _END = range(_WIDTH := 6)


class Cause(NamedTuple):
    """An operation, by its record, and what limited it. A wait has no record."""

    record: int | None
    limit: str
    bottleneck: Bottleneck | None = None

    @property
    def link(self) -> int | None:
        return self.bottleneck.link if self.bottleneck else None


class CriticalPath:
    """Part i is `causes[cause[i]]` on `chips[i]`, from `starts[i]` to `ends[i]`, where the next starts."""

    def __init__(self, senders: Senders, job: JobRun | None = None) -> None:
        """With a `job`, it leads to the end of that, and otherwise to the end of the run."""
        self.use, tracer = senders.use, _Tracer(senders, job)
        parts = tracer.trace()[::-1]
        self.causes = list(tracer.causes)
        self.cause, self.chips, self.starts, self.ends = parts[:, _CAUSE:].T

    @cached_property
    def seconds(self) -> dict[Cause, float]:
        """The time that each cause takes in all."""
        totals = np.bincount(self.cause, self.ends - self.starts, len(self.causes)) / TICKS
        return dict(zip(self.causes, totals.tolist(), strict=True))

    def by(self, key: Callable[[Cause], K], limit: str | None = None) -> list[tuple[K, float]]:
        """The seconds for each value of `key`, most first, among all causes or those with one limit."""
        totals: dict[K, float] = defaultdict(float)
        for cause, seconds in self.seconds.items():
            if limit in (None, cause.limit):
                totals[key(cause)] += seconds
        return sorted(totals.items(), key=lambda item: -item[1])

    def shares(self) -> list[dict[str, Any]]:
        """A row for each operation and limit, longest first."""
        return [
            {"name": name, "limit": limit, "time_s": seconds, "share": seconds / self.use.time}
            for (name, limit), seconds in self.by(lambda cause: (self.title(cause), cause.limit))
        ]

    def name(self, cause: Cause) -> str:
        return WAIT if cause.record is None else self.use.history.records[cause.record].name

    def title(self, cause: Cause) -> str:
        return WAIT if cause.record is None else self.use.titles[cause.record]

    def columns(self) -> dict[str, list[Any]]:
        names = list(map(self.name, self.causes))
        links = [None if each.link is None else self.use.label(each.link) for each in self.causes]
        name, limit, link = (
            np.array(words, object)[self.cause]
            for words in (names, [each.limit for each in self.causes], links)
        )
        values = name, self.chips, self.starts / TICKS, self.ends / TICKS, limit, link
        return {key: column.tolist() for key, column in zip(COLUMNS, values, strict=True)}

    def rows(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(COLUMNS, row, strict=True)) for row in zip(*self.columns().values(), strict=True))


class _Tracer:
    def __init__(self, senders: Senders, job: JobRun | None) -> None:
        self.history = senders.history
        self.rows_at = cache(partial(RowIndex, self.history))
        self.limits = Limits(senders)
        self.causes: dict[Cause, int] = {}
        self.parts = array("q")
        job = job or max(self.history.jobs, key=lambda each: each.end, default=None)
        self.job = job and self.history.record_jobs[job.record]
        self.time = job.end if job else self.history.time
        self.chip = int(job.chips[0]) if job and job.chips is not None else 0
        """How far back the path has been traced, and on which chip."""
        self.late_from = self.time
        """When most of a group began to wait for that chip."""
        self.seen: dict[tuple[int, ...], tuple[int, int]] = {}

    def trace(self) -> Ints:
        """The parts, last first."""
        branch: Sequence[int] = ()
        while self.time > 0:
            if run := self._before(branch):
                self._follow(self._past_copies(run))
                branch = self._record(run).branch
        return np.array(self.parts, np.int64).reshape(-1, _WIDTH)

    def _before(self, branch: Sequence[int]) -> RowRun | None:
        """What the path waited for. If the chip was only idle, that becomes a part."""
        time, chip, rows = self.time, self.chip, self.rows_of(self.chip)
        beside = None
        for run in rows.ending_on(chip, time):
            if not _are_side_by_side(self._record(run).branch, branch):
                return run
            beside = beside or run  # Another branch can have held it up only by holding its unit.
        elsewhere = (
            run
            for cohort in range(len(self.history.row_shifts))
            for run in self.rows_at(cohort).anywhere(time)
        )
        if other := beside or next(filter(self._may_hold_up, elsewhere), None):
            return other
        last = rows.last_before(time, chip)
        self._add(
            RowRun(_NO_SPAN, 0, chip, last.end if last else 0, time), Cause(None, WAIT), may_be_late=True
        )
        return None

    def _may_hold_up(self, run: RowRun) -> bool:
        """Another job's operation can end at the same tick by chance. Only on a host is it waited for."""
        record, hosts = self.history.spans[run.span].record, self.limits.topology.hosts
        on_its_host = self._record(run).unit == "host" and hosts[run.chip] == hosts[self.chip]
        return self.history.record_jobs[record] == self.job or bool(on_its_host)

    def _follow(self, run: RowRun) -> None:
        verdict, record = self.limits.of(run), self.history.spans[run.span].record
        start = min(run.end - verdict.ticks, self.time - 1)
        cause = Cause(record, verdict.limit, verdict.bottleneck)
        may_be_late = self._record(run).unit != LINKS
        for first, last in reversed(self.limits.faulty(run, verdict)):
            link = None if verdict.link == NONE else Bottleneck(verdict.link, 0, 0, FAULT)
            self._add(run._replace(start=last), cause, may_be_late)
            self._add(run._replace(start=first), Cause(record, FAULT, link), may_be_late=False)
        self._add(run._replace(start=start), cause, may_be_late)
        self.job = self.history.record_jobs[record]
        self.chip, self.late_from = verdict.leader, min(self.late_from, start - verdict.waited)

    def _add(self, run: RowRun, cause: Cause, may_be_late: bool) -> None:
        """Extend the path back to the start of `run`. What is done while others wait is marked late."""
        middle = max(run.start, self.late_from) if may_be_late else self.time
        for start, why in ((middle, Cause(cause.record, LATE)), (run.start, cause)):
            if start < self.time:
                number = self.causes.setdefault(why, len(self.causes))
                self.parts.extend((run.span, run.shift, number, run.chip, start, self.time))
                self.time = start
        self.late_from = min(self.late_from, self.time)

    def _past_copies(self, run: RowRun) -> RowRun:
        """If the path has been here before, in a later copy of a loop's round, copy what it did since."""
        if not run.shift:
            return run
        state = run.span, run.chip, self.time - run.shift, self.late_from - run.shift
        length, shift = self.seen.get(state, (0, run.shift))
        if period := shift - run.shift:
            cycle = np.array(self.parts[length:], np.int64).reshape(-1, _WIDTH)
            skipped = period * self._copy(cycle, period, self.rows_of(run.chip))
            self.time, self.late_from = self.time - skipped, self.late_from - skipped
            run = run._replace(shift=run.shift - skipped, start=run.start - skipped, end=run.end - skipped)
        self.seen[state] = len(self.parts), run.shift
        return run

    def _copy(self, cycle: Ints, period: int, rows: RowIndex) -> int:
        """Add as many earlier copies of `cycle` as the run has, but for one that is left to be traced."""
        copies, tried = 0, 1
        while True:
            earlier = np.arange(copies + 1, copies + tried + 1)[:, None] * period
            found = rows.exist(cycle[:, _SPAN], cycle[:, _SHIFT] - earlier).all(axis=1)
            copies += tried if found.all() else int(found.argmin())
            if not found.all():
                break
            tried *= 2
        step = np.zeros(_WIDTH, np.int64)
        step[[_SHIFT, _START, _END]] = period
        self.parts.frombytes((cycle - np.arange(1, copies)[:, None, None] * step).tobytes())
        return max(0, copies - 1)

    def rows_of(self, chip: int) -> RowIndex:
        return self.rows_at(0 if self.history.chip_cohorts is None else int(self.history.chip_cohorts[chip]))

    def _record(self, run: RowRun) -> Record:
        return self.history.records[self.history.spans[run.span].record]


def _are_side_by_side(one: Sequence[int], other: Sequence[int]) -> bool:
    """Whether two of `Record.branch` first differ in which branch of one `Parallel` they take."""
    differences = (place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, 0) % 2 == 1
