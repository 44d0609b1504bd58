"""When each transfer was under way, so that the explorer can tell whose bytes cross a link at one moment."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from podsim.arrays import Ints
from podsim.players.explorer.packing import pack, pack_joined
from podsim.simulation.history import History, Span

MOST_CHIP_TIMES = (
    200_000  # Past these, a transfer is under way on all its chips from first start to last end.
)
_COLUMNS = ("span", "cohort", "start", "end", "shift", "period", "count")


def sending_data(
    history: History, chips: int, operations: Ints, transfers: list[int | None]
) -> dict[str, Any]:
    """`operations` and `transfers` have each record's numbers on the page.

    A series is `count` runs of a span on the chips of one cohort. They lie `period` apart, from `shift` on.
    """
    spans: list[tuple[int, int, int]] = []
    series: list[tuple[int, ...]] = []
    by_chip: list[list[Ints]] = []
    room, everyone = MOST_CHIP_TIMES, np.arange(chips)
    for span, rows in zip(history.spans, history.rows_by_span, strict=True):
        if (transfer := transfers[span.record]) is None or not len(rows):
            continue
        ranks = everyone if span.chips is None else span.chips
        is_uneven = len(span.starts) > 1 or len(span.ends) > 1
        if is_kept := is_uneven and len(ranks) <= room:
            by_chip.append([ranks, *span.times_on(ranks)])
            room -= len(ranks)
        for cohort, starts, ends in _by_cohort(history, span, ranks):
            for repeats in _progressions(np.sort(history.row_shifts[cohort, rows])):
                series.append((len(spans), cohort, int(starts.min()), int(ends.max()), *repeats))
        spans.append((operations[span.record], transfer, len(ranks) * is_kept))
    return {
        "hasBuffers": bool(history.usage.figures),
        "cohorts": pack(history.cohorts_of(everyone), "int32"),
        "spans": _columns(("operation", "transfer", "chips"), spans),
        "series": _columns(_COLUMNS, series),
        "byChip": {
            key: pack_joined([each[place] for each in by_chip], "float64", steps=True)
            for place, key in enumerate(("chip", "start", "end"))
        },
    }


def _by_cohort(history: History, span: Span, ranks: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    if history.chip_cohorts is None:
        yield 0, span.starts, span.ends
        return
    cohorts = history.chip_cohorts[ranks]
    for cohort in np.unique(cohorts).tolist():
        yield cohort, *span.times_on(ranks[cohorts == cohort])


def _progressions(values: Ints) -> list[tuple[int, int, int]]:
    """Rising values as (first, step, count). Neighbours share an end.

    >>> _progressions(np.array([0, 5, 10, 11]))
    [(0, 5, 3), (10, 1, 2)]
    """
    if len(values) == 1:
        return [(values.item(), 0, 1)]
    steps = np.diff(values)
    firsts = np.flatnonzero(np.diff(steps, prepend=-1))
    counts = np.diff(firsts, append=len(steps)) + 1
    return list(zip(values[firsts].tolist(), steps[firsts].tolist(), counts.tolist(), strict=True))


def _columns(keys: tuple[str, ...], rows: Sequence[tuple[int, ...]]) -> dict[str, Any]:
    columns = np.array(rows, np.int64).reshape(-1, len(keys)).T
    return {key: pack(column, "float64", steps=True) for key, column in zip(keys, columns, strict=True)}
