"""The lanes of a timeline, which keep apart operations that overlap in time."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from podsim.arrays import Ints
from podsim.clock import NEVER
from podsim.results.activity import Activity
from podsim.simulation.history import LINKS, SECTION

UNIT_NAMES = {
    "tensorcore": "TensorCore",
    "sparsecore": "SparseCore",
    "host": "host",
    "offload": "PCIe out",
    "reload": "PCIe in",
    "cpu": "CPU",
    LINKS: "communication",
}
"""In the order of a chip's lanes."""


class Lane(NamedTuple):
    """Operations that one unit of one chip ran, in order of start."""

    chip: int
    unit: str
    records: Ints
    times: Ints
    """In ticks, as [operation, start and end]."""

    def split(self, most: int) -> list["Lane"]:
        """Up to `most` lanes, of which only the last can have operations that overlap."""
        if (self.times[1:, 0] >= self.times[:-1, 1]).all():
            return [self]
        numbers = np.minimum(assign_lanes(self.times.tolist()), most - 1)
        chosen = (numbers == number for number in np.unique(numbers))
        return [self._replace(records=self.records[own], times=self.times[own]) for own in chosen]


def unit_lanes(activity: Activity, ranks: Ints, start: int = 0, end: int = NEVER) -> list[Lane]:
    """A lane on each of `ranks` for each unit that the run uses, cut to the ticks from `start` to `end`."""
    records, places, *edges = activity.intervals(lambda record: record.unit != SECTION, ranks)
    times = np.column_stack(edges).clip(start, end)
    order = np.flatnonzero(times[:, 1] > times[:, 0])
    order = order[np.lexsort([-times[order, 1], times[order, 0]])]
    units = np.array([record.unit for record in activity.history.records], str)
    lanes = []
    for place, rank in enumerate(ranks.tolist()):
        for unit in (unit for unit in UNIT_NAMES if unit in units):
            own = order[(places[order] == place) & (units == unit)[records[order]]]
            lanes.append(Lane(rank, unit, records[own], times[own]))
    return lanes


def assign_lanes(stretches: Iterable[Sequence[float]]) -> list[int]:
    """For each (start, end), in order of start, the first lane that is free.

    >>> assign_lanes([(0, 5), (1, 2), (2, 3), (5, 6)])
    [0, 1, 1, 0]
    """
    ends: list[float] = []
    lanes = []
    for start, end in stretches:
        lane = next((lane for lane, free in enumerate(ends) if free <= start), len(ends))
        ends[lane : lane + 1] = [end]
        lanes.append(lane)
    return lanes
