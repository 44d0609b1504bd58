"""Looking up a run's rows by when they ended."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from podsim.arrays import Bools, Ints
from podsim.simulation.history import SECTION, History

_MIXER = 0x1E3779B97F4A7C15  # Hashes a span and a shift into one key. Any large odd number would do.


class RowRun(NamedTuple):
    """One row of a run on one chip. Its times include the row's shift."""

    span: int
    shift: int
    chip: int
    start: int
    end: int


class RowIndex:
    """The rows that one cohort's chips ran, by end. Sections are left out, as they only hold other rows."""

    def __init__(self, history: History, cohort: int) -> None:
        self.history, self.cohort = history, cohort
        is_own = np.array([history.records[span.record].unit != SECTION for span in history.spans], bool)
        edges = [(span.ends.min(), span.ends.max()) for span in history.spans]
        chosen = is_own[history.row_spans]
        spans, shifts = history.row_spans[chosen], history.row_shifts[cohort, chosen]
        times = np.array(edges, np.int64).reshape(-1, 2)[spans] + shifts[:, None]
        order = np.argsort(times[:, 1], kind="stable")
        self.spans, self.shifts = spans[order], shifts[order]
        self.first_ends, self.last_ends = np.ascontiguousarray(times[order].T)
        # No later row ends anywhere before these. So a search can stop early.
        self.soonest_ends = np.minimum.accumulate(self.first_ends[::-1])[::-1].copy()

    def ending_on(self, chip: int, time: int) -> Iterator[RowRun]:
        """What a chip ends at `time`, if it took any time. First come the rows that no chip ends later."""
        for span, shift in self._ending_at(time):
            if (run := self.on(span, shift, chip)) and run.start < run.end == time:
                yield run

    def _ending_at(self, time: int) -> Iterator[tuple[int, int]]:
        """The span and shift of each row that may end at `time` on some chip."""
        near = slice(self.last_ends.searchsorted(time), self.soonest_ends.searchsorted(time, "right"))
        for row in range(near.start, near.stop):
            if self.first_ends.item(row) <= time:
                yield self.spans.item(row), self.shifts.item(row)

    def last_before(self, time: int, chip: int) -> RowRun | None:
        """What a chip last ended before `time`."""
        best = None
        for row in reversed(range(self.soonest_ends.searchsorted(time))):
            if best and self.last_ends[row] <= best.end:
                break
            run = self.on(int(self.spans[row]), int(self.shifts[row]), chip)
            if run and run.start < run.end < time and (not best or run.end > best.end):
                best = run
        return best

    def on(self, span: int, shift: int, chip: int) -> RowRun | None:
        """A row on one chip, or None if that has no part in it."""
        found, place = self.history.spans[span], chip
        if found.chips is not None:
            place = int(found.chips.searchsorted(chip))
            if place == len(found.chips) or found.chips.item(place) != chip:
                return None
        if found.which is not None:
            place = found.which.item(place)
        start = found.starts.item(place if len(found.starts) > 1 else 0)
        end = found.ends.item(place if len(found.ends) > 1 else 0)
        return RowRun(span, shift, chip, start + shift, end + shift)

    def anywhere(self, time: int) -> Iterator[RowRun]:
        """The rows that take some time and end at `time`, each on the first chip where it does."""
        for span, shift in self._ending_at(time):
            found = self.history.spans[span]
            starts, ends = found.times()
            ending = (ends + shift == time) & (starts < ends)
            if (cohorts := self.history.chip_cohorts) is not None:
                ending = ending & ((cohorts if found.chips is None else cohorts[found.chips]) == self.cohort)
            if ending.any():
                place = int(ending.argmax())
                if run := self.on(span, shift, place if found.chips is None else int(found.chips[place])):
                    yield run

    def exist(self, spans: Ints, shifts: Ints) -> Bools:
        """For each span and shift, whether the run has that row."""
        keys = shifts * _MIXER + spans
        return np.asarray(self._keys[self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)] == keys)

    @cached_property
    def _keys(self) -> Ints:
        return np.asarray(np.sort(self.shifts * _MIXER + self.spans))
