"""Giving the runs of a transfer that timed faults have moved records of their own, with their true bytes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from podsim.arrays import Floats
from podsim.network import Loads
from podsim.program import Transfer
from podsim.simulation.faults.links import Course
from podsim.simulation.history import Lazy, Record, Span
from podsim.simulation.log import Entry, Log


def has_moved(course: Course, log: Log) -> bool:
    return course.planned is not log.binding or course.gains is not None


def add_records(records: list[Record], spans: list[Span], courses: Mapping[Entry, Course], log: Log) -> None:
    """Both lists are changed. An operation's first run keeps the place of its record."""
    usual, places = list(records), dict[tuple[int, object], int]()
    taken: set[int] = set()
    for entry, course in courses.items():
        span, first = spans[entry.index], entry.tally.record
        key = first, course.planned if course.gains is None else course
        if key not in places:
            record = _record(usual[first], entry, course, log) if has_moved(course, log) else usual[first]
            places[key] = len(records) if first in taken else first
            records[places[key] : places[key] + 1] = [record]
            taken.add(first)
        span.record = places[key]


def _record(usual: Record, entry: Entry, course: Course, log: Log) -> Record:
    op = cast(Transfer, entry.op)
    record = replace(log.record(op, usual.section, course.planned), is_rerouted=True)
    if course.gains is not None:
        loads = Lazy(partial(_with_gains, record.loads, course.gains / op.time_scale))
        return replace(record, loads=loads, best_possible=usual.best_possible)
    # The faults may lie far from its routes.
    is_alike = record.detail == usual.detail and all(
        map(np.array_equal, record.loads.found, usual.loads.found)
    )
    return replace(record, is_rerouted=not is_alike)


def _with_gains(loads: Lazy[Loads], gains: Floats) -> Loads:
    sizes = np.rint(gains).astype(np.int64)
    sizes[loads.found.links] += loads.found.bytes
    # Pieces are timed a little padded, so a link that lost all its bytes may seem to have lost a few more.
    return Loads(np.flatnonzero(sizes > 0), sizes[sizes > 0])
