"""Matches the chips' runs of each operation, and notes their times."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.collectives.lower_bounds import best_possible_time
from podsim.collectives.patterns.pattern import Pattern
from podsim.cost.bounds import launch_of
from podsim.program import Operation, Parallel, Program, Section, Transfer, Work
from podsim.program.transfers import GroupTransfer
from podsim.simulation.binding import Binding
from podsim.simulation.history import LINKS, SECTION, Arrays, Lazy, Record, Sent, Span
from podsim.simulation.jitter import Draws

_NO_TICKS = np.zeros((), np.int64)


class Scope(NamedTuple):
    """The sections that a piece of program is in, and the span lists of the loops' rounds that it is in."""

    sections: tuple[Entry, ...] = ()
    rounds: tuple[list[int], ...] = ()


class Entry:
    """One run of an operation, while some chip has yet to finish it."""

    __slots__ = ("ends", "factors", "index", "op", "starts", "tally", "ticks")

    def __init__(self, op: Operation, tally: Tally, index: int) -> None:
        self.op, self.tally, self.index = op, tally, index
        self.starts: dict[int, int] = {}
        self.ends: dict[int, int] = {}
        self.ticks: Ints = _NO_TICKS
        """How long this run of some work takes alone: one number, or one for each rank."""
        self.factors: Floats | None = None
        """Each rank's jitter, which is part of `ticks`."""


class Tally:
    """An operation's record, its runs so far, and how many of them each chip has begun."""

    __slots__ = ("begun", "processes", "record", "runs")

    def __init__(self, record: int, processes: int) -> None:
        self.record, self.processes = record, processes
        self.runs: list[Entry] = []
        self.begun: dict[int, int] = defaultdict(int)


class Log:
    """Only the symmetry's representatives run, but spans are written for all the chips."""

    def __init__(self, binding: Binding, programs: Iterable[Program], draws: Draws | None) -> None:
        self.branches, self.draws = _branches_of(programs), draws
        self.binding, self.symmetry = binding, binding.symmetry
        self.shared: dict[tuple[Pattern, float], dict[str, Any]] = {}
        self.sent: list[Sent] = []
        self.count = self.times_kept = 0
        self.tallies: dict[Operation, Tally] = {}
        self.records: list[Record] = []
        self.spans: dict[int, Span] = {}
        self.open: dict[int, Entry] = {}

    def begin(self, op: Operation, rank: int, time: int, scope: Scope) -> Entry:
        """Note that a chip starts `op`. Its k-th start belongs to the same run as the other chips' k-th."""
        tally = self.tallies.get(op) or self._tally(op, scope)
        run = tally.begun[rank]
        tally.begun[rank] = run + 1
        if run == len(tally.runs):
            tally.runs.append(self._open(op, tally, scope))
        entry = tally.runs[run]
        entry.starts[rank] = time
        return entry

    def end(self, entry: Entry, rank: int, time: int) -> None:
        entry.ends[rank] = time
        if len(entry.ends) == entry.tally.processes:
            self._close(entry)

    def begin_all(self, op: Operation, scope: Scope) -> Entry:
        """Note a run of `op` whose times will be given for all its chips at once."""
        return self._open(op, self.tallies.get(op) or self._tally(op, scope), scope)

    def end_all(self, entry: Entry, ranks: Ints, starts: Ints, ends: Ints) -> None:
        """`ranks` are its simulated chips, in order."""
        self._write(entry, ranks, _shortened(starts), _shortened(ends))

    def finish(self) -> list[Span]:
        """All the spans, in the order in which they began. Those that only some chips ran close now."""
        for entry in list(self.open.values()):
            self._close(entry)
        return [self.spans[index] for index in range(self.count)]

    def _tally(self, op: Operation, scope: Scope) -> Tally:
        tally = self.tallies[op] = Tally(len(self.records), len(self.symmetry.representatives_in(op.chips)))
        section = scope.sections[-1].tally.record if scope.sections else None
        self.records.append(self.record(op, section, self.binding))
        return tally

    def _open(self, op: Operation, tally: Tally, scope: Scope) -> Entry:
        entry = Entry(op, tally, self.count)
        if isinstance(op, Work):
            entry.ticks = self.binding.duration(op)
            if self.draws:
                entry.factors, entry.ticks = self.draws.next(op, entry.ticks)
        self.open[entry.index] = entry
        for spans in scope.rounds:
            spans.append(entry.index)
        self.count += 1
        return entry

    def _close(self, entry: Entry) -> None:
        self._write(entry, sorted(entry.ends), _by_rank(entry.starts), _by_rank(entry.ends))

    def _write(self, entry: Entry, ranks: Ints | list[int], starts: Ints, ends: Ints) -> None:
        symmetry, span = self.symmetry, Span(entry.tally.record, None, starts, ends)
        if len(ranks) < len(symmetry.chips):
            span.chips = np.asarray(ranks) if symmetry.copies == 1 else np.sort(np.asarray(entry.op.chips))
        if symmetry.copies > 1 and len(span.starts) + len(span.ends) > 2:
            span.which = symmetry.chip_classes
            if span.chips is not None:
                span.which = np.searchsorted(ranks, symmetry.representative[span.chips])
        self.spans[entry.index] = span
        self.times_kept += len(ends)
        del self.open[entry.index]
        entry.starts, entry.ends, entry.ticks, entry.factors = {}, {}, _NO_TICKS, None

    def record(self, op: Operation, section: int | None, binding: Binding) -> Record:
        record = partial(Record, op.name, op.kind, section=section, note=op.note, arrays=Arrays(op.arrays))
        record = partial(record, branch=self.branches.get(op, ()))
        if isinstance(op, Work):
            ticks = self.binding.duration(op)
            alone = ticks if ticks.ndim else int(ticks)
            return record(op.unit, detail=op.detail, alone=alone, hbm_bytes=op.hbm_bytes, flops=op.flops)
        if isinstance(op, Section):
            return record(SECTION, detail=op.detail, per_second=op.per_second, tables=op.tables)
        assert isinstance(op, Transfer)
        detail, pattern = {"size_bytes": op.size} | op.describe(), binding.patterns.of(op)
        if pattern and pattern.algorithm:
            detail["algorithm"] = pattern.algorithm
        detail |= op.service.describe()
        return record(
            LINKS, detail=detail | dict(op.detail), **(self._traffic(op, pattern, binding) if pattern else {})
        )

    def _traffic(self, transfer: Transfer, pattern: Pattern, binding: Binding) -> dict[str, Any]:
        """The fields of a record that all the transfers of one pattern share."""
        if (key := (pattern, transfer.time_scale)) not in self.shared:
            fields = self.shared[key] = {"loads": Lazy(pattern.loads(binding.symmetry))}
            fields["time_scale"] = transfer.time_scale
            if isinstance(transfer, GroupTransfer):
                group = binding.patterns.group(transfer.groups, transfer.root)
                fields["best_possible"] = Lazy(
                    lambda: best_possible_time(transfer, group) * transfer.time_scale
                )
            if (routed := binding.of(transfer)) and routed.demand and (sent := pattern.messages):
                fields |= {
                    "sent": len(self.sent),
                    "alone": launch_of(transfer, self.binding.topology) + routed.demand.least_time,
                }
                stored, traffic = (sent.members, sent.matrix, sent.shifts, sent.pairs), routed.traffic
                self.sent.append(Sent(*stored, latency=traffic.latency, hbm_passes=traffic.hbm_passes))
        return self.shared[key]


def _branches_of(programs: Iterable[Program]) -> dict[Operation, tuple[int, ...]]:
    """See `Record.branch`. An operation that stands in several places has the first."""
    found: dict[Operation, tuple[int, ...]] = {}
    numbers = count()

    def visit(program: Program, branch: tuple[int, ...]) -> None:
        for node in program:
            if branch and isinstance(node, Operation):
                found.setdefault(node, branch)
            number = next(numbers)
            for index, part in enumerate(node.parts):
                visit(part, (*branch, number, index) if isinstance(node, Parallel) else branch)

    for program in programs:
        visit(program, ())
    return found


def _shortened(times: Ints) -> Ints:
    """A copy, which holds a single time if all agree."""
    return (times[:1] if (times == times[0]).all() else times).copy()


def _by_rank(times: dict[int, int]) -> Ints:
    distinct = set(times.values())
    return np.array(
        list(distinct) if len(distinct) == 1 else [times[rank] for rank in sorted(times)], np.int64
    )
