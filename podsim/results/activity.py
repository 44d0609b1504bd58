"""What chips spent their time on."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property

import numpy as np

from podsim.arrays import Floats, Ints
from podsim.clock import TICKS
from podsim.simulation.history import LINKS, SECTION, History, Record, Span

Filter = Callable[[Record], bool]


def computes(record: Record) -> bool:
    return record.unit not in (LINKS, SECTION)


def communicates(record: Record) -> bool:
    return record.unit == LINKS


class Activity:
    """Times by chip. Chips that did all the same things at the same times are worked out once."""

    def __init__(self, history: History, chips: int) -> None:
        self.history, self.chips = history, chips
        self._known: dict[bytes, Floats] = {}

    @cached_property
    def _kinds(self) -> tuple[Ints, Ints]:
        """One chip of each kind, and the kind of every chip."""
        random = np.random.default_rng(0)
        marks = self.history.cohorts_of(np.arange(self.chips)).astype(np.int64)
        # Spans that look their chips up alike are first added together, which is far less work.
        shared: dict[int, tuple[Span, Ints]] = {}
        for span in self.history.spans:
            if span.chips is None and len(span.starts) == len(span.ends) == 1:
                continue
            a, b, c = random.integers(2**62, size=3) | 1
            mark = a * span.starts + b * span.ends + c
            if span.which is None:
                marks[_ranks(span)] += mark
            else:
                shared[id(span.which)] = span, mark + shared.get(id(span.which), (span, 0))[1]
        for span, mark in shared.values():
            marks[_ranks(span)] += mark[span.which] if len(mark) > 1 else mark
        _, examples, kinds = np.unique(marks, return_index=True, return_inverse=True)
        return examples, kinds

    def intervals(self, wanted: Filter, ranks: Ints) -> tuple[Ints, Ints, Ints, Ints]:
        """Each run of a wanted operation on each of `ranks`: its record, index in `ranks`, start and end."""
        history, place = self.history, self._places(ranks)
        cohorts, parts = history.cohorts_of(ranks), [np.empty((4, 0), np.int64)]
        for span, rows in zip(history.spans, history.rows_by_span, strict=True):
            if wanted(history.records[span.record]):
                places, starts, ends = _on_chips(span, ranks, place)
                shifts = history.row_shifts[cohorts[places], rows[:, None]]
                part = np.empty((4, len(shifts), len(places)), np.int64)
                part[0], part[1], part[2], part[3] = span.record, places, starts + shifts, ends + shifts
                parts.append(part.reshape(4, -1))
        records, places, starts, ends = np.concatenate(parts, axis=1)
        return records, places, starts, ends

    def busy(self, wanted: Filter) -> Floats:
        """For each chip, the seconds in which at least one wanted operation ran on it."""
        key = bytes(map(wanted, self.history.records))
        if key not in self._known:
            self._known[key] = self._union(wanted)
        return self._known[key]

    def _union(self, wanted: Filter) -> Floats:
        """A round that was copied overlaps no other on its chip, so it is measured once and multiplied."""
        examples, kinds = self._kinds
        by_runs = defaultdict(list)
        for span, runs in zip(self.history.spans, self._runs.tolist(), strict=True):
            if wanted(self.history.records[span.record]):
                by_runs[runs].append(span)
        ticks = sum((runs * self._covered(spans) for runs, spans in by_runs.items()), np.zeros(len(examples)))
        return ticks[kinds] / TICKS

    @cached_property
    def _runs(self) -> Ints:
        """How many rows each span has."""
        return np.bincount(self.history.row_spans, minlength=len(self.history.spans))

    def _covered(self, spans: list[Span]) -> Floats:
        """For each kind of chip, the ticks in which it was in at least one of `spans`."""
        examples = self._kinds[0]
        found = [_on_chips(span, examples, self._example_places) for span in spans]
        # A chip's column holds only its own spans, as chips that each run their own program share few.
        most = np.bincount(np.concatenate([places for places, *_ in found])).max(initial=0)
        starts, ends = np.zeros((2, most, len(examples)), np.int64)
        filled = np.zeros(len(examples), np.int64)
        for places, *times in found:
            rows = filled[places]
            starts[rows, places], ends[rows, places] = times
            filled[places] = rows + 1
        # With starts and ends each sorted, the union's length is unchanged and the overlaps are adjacent.
        starts.sort(axis=0)
        ends.sort(axis=0)
        np.maximum(starts[1:], ends[:-1], out=starts[1:])
        return np.asarray((ends - starts).sum(axis=0), float)

    @cached_property
    def _example_places(self) -> Ints:
        return self._places(self._kinds[0])

    def _places(self, ranks: Ints) -> Ints:
        """Each chip's index in `ranks`, or -1."""
        places = np.full(self.chips, -1)
        places[ranks] = np.arange(len(ranks))
        return places

    @property
    def compute(self) -> Floats:
        return self.busy(computes)

    def exposed(self, wanted: Filter = communicates) -> Floats:
        """For each chip, the seconds in which a wanted operation ran and no unit was computing."""
        return np.round(self.busy(lambda record: computes(record) or wanted(record)) - self.compute, 12)

    @cached_property
    def finish(self) -> Floats:
        examples, kinds = self._kinds
        history, latest = self.history, np.zeros(len(examples), np.int64)
        cohorts, last_shifts = (
            history.cohorts_of(examples),
            np.zeros((len(history.spans), len(history.row_shifts)), np.int64),
        )
        np.maximum.at(last_shifts, history.row_spans, history.row_shifts.T)
        for span, shifts in zip(history.spans, last_shifts, strict=True):
            places, _, ends = _on_chips(span, examples, self._example_places)
            latest[places] = np.maximum(latest[places], ends + shifts[cohorts[places]])
        return latest[kinds] / TICKS


def _on_chips(span: Span, ranks: Ints, place: Ints) -> tuple[Ints, Ints, Ints]:
    if span.chips is None:
        chosen, places = ranks, place[ranks]
    else:
        chosen = np.flatnonzero(place[span.chips] >= 0)
        places = place[span.chips[chosen]]
    return places, *span.times(chosen)


def _ranks(span: Span) -> Ints | slice:
    return slice(None) if span.chips is None else span.chips
