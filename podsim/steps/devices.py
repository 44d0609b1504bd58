"""From transfers among devices to transfers among chips.

A chip's devices run in step and share its links. A device is given by its chip's rank, so ranks repeat.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from podsim.arrays import Ints
from podsim.chip import Chip
from podsim.inputs.errors import InputError
from podsim.program import Groups, Matrix


@dataclass(frozen=True, eq=False)
class ChipGroups:
    """The chips behind some groups of devices.

    Either each group holds all the devices of its chips, and what it needs crosses ICI once for them all.
    Or several groups lie on the same chips, and their buffers travel together.
    """

    groups: Groups
    place_of: Ints
    """For each place in a group of devices, its chip's place in the group of chips."""
    group_of: Ints
    """For each group of devices, its group of chips."""

    @classmethod
    def behind(cls, devices: Groups) -> Self:
        members = devices.members
        places, place_of = _distinct(members[0])
        rows, group_of = _distinct(members[:, 0])
        chips = members[np.ix_(rows, places)]
        is_regular = np.ptp(np.bincount(place_of)) == np.ptp(np.bincount(group_of)) == 0
        if not (
            is_regular
            and np.array_equal(chips[np.ix_(group_of, place_of)], members)
            and len(np.unique(chips)) == chips.size
        ):
            raise InputError(
                f"the groups over {devices.label} treat a chip's devices unlike each other; put both in one "
                "group, or at the same place in two groups of the same chips"
            )
        shape = [len(np.unique(along)) for along in np.unravel_index(places, devices.grid.shape[1:])]
        grid = chips.reshape(-1, *shape) if np.prod(shape) == len(places) else chips
        return cls(Groups(grid, devices.label, devices.axes), place_of, group_of)

    @property
    def together(self) -> int:
        """How many of a chip's devices are in one group."""
        return len(self.place_of) // self.groups.size

    @property
    def side_by_side(self) -> int:
        """How many groups lie on the same chips."""
        return len(self.group_of) // len(self.groups.grid)

    @property
    def is_within_chips(self) -> bool:
        return self.groups.size == 1 < self.together

    def summed(self, matrix: Matrix) -> Matrix:
        """An all-to-all's bytes between chips, from those between devices."""
        if not isinstance(matrix, np.ndarray):
            merge = _merger(self.place_of)
            return (merge @ matrix @ merge.T * self.side_by_side).tocsr()
        by_chip = _sum_by(_sum_by(matrix, self.place_of, -1), self.place_of, -2)
        return _sum_by(by_chip, self.group_of, 0) if matrix.ndim == 3 else by_chip * self.side_by_side


def within_chip_seconds(chip: Chip, kind: str, size: int) -> float:
    """How long a collective takes among one chip's own devices. It puts nothing on the links."""
    phases = 2 if kind == "all_reduce" else 1
    sending = phases * size * (1 - 1 / chip.devices) / (chip.device_link or chip.device.hbm.rate)
    only_writes = kind in ("all_gather", "broadcast")  # Into the other's memory, which need do nothing.
    return chip.launch + sending + (0 if only_writes else phases * chip.device_step)


def merged_messages(sources: Ints, targets: Ints, size: int) -> tuple[Ints, Ints, int]:
    """Messages between devices, as one for each pair of chips if every pair has as many."""
    pairs, counts = np.unique([sources, targets], axis=1, return_counts=True)
    if len(pairs[0]) == len(sources) or np.ptp(counts):
        return sources, targets, size
    return pairs[0], pairs[1], size * int(counts[0])


def _distinct(ranks: Ints) -> tuple[Ints, Ints]:
    """Where each rank first appears, in order, and for every entry the number of its rank among those."""
    _, first, inverse = np.unique(ranks, return_index=True, return_inverse=True)
    return np.sort(first), np.argsort(np.argsort(first))[inverse]


def _sum_by(values: Ints, bins: Ints, axis: int) -> Ints:
    order = np.argsort(bins, kind="stable")
    starts = np.searchsorted(bins[order], np.arange(bins.max() + 1))
    return np.add.reduceat(np.take(values, order, axis), starts, axis)


def _merger(bins: Ints) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(bins), np.int64), (bins, np.arange(len(bins)))))
